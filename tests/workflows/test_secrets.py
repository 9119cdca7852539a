"""A secret is stored in an encrypted store, and refused on every way into any other."""

import base64
import dataclasses
import operator
import traceback
from typing import Annotated, NamedTuple, NotRequired, TypedDict

import attrs
import pydantic
import pytest
from pydantic import Secret, SecretBytes, SecretStr

import tercet
from tercet._journal import codec
from tercet.graph import START, Command, InvalidUpdateError, Overwrite, StateGraph

KEY = base64.b64encode(b"k" * 32).decode()
TEXT = "hu" + "sh"
SECRETS = [SecretStr(TEXT), SecretBytes(TEXT.encode()), Secret[list]([TEXT])]
ADVICE = "only in an encrypted store.*TERCET_KEYS"
THREAD = {"thread_id": "1"}


class Account(pydantic.BaseModel):
    key: SecretStr = pydantic.Field(alias="apiKey")


accounts = tercet.Channel("accounts", Account)


@tercet.task
async def echo(value):
    return value


@tercet.task
def fetch():
    return SECRETS


@tercet.workflow
async def child(value):
    return await echo(value)


@tercet.workflow
async def use(way):
    match way:
        case "argument":
            return await echo(SECRETS)
        case "result":
            return await fetch()
        case "child":
            return await (await tercet.spawn(child, SECRETS)).result()
        case "message":
            await tercet.send("own", SECRETS)
            return (await tercet.wait_for("own"))[0]
        case "emit":
            tercet.emit(SECRETS)
    return SECRETS


@tercet.workflow
async def listen():
    async def update(value):
        return value

    def query():
        return SECRETS

    async with tercet.open_rpc(update, query):
        key = await tercet.ask("Key?", SecretStr | None)
        return key, await accounts.receive()


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir() if file.is_file())


WAYS = ["argument", "result", "child", "message", "emit", "return"]


@pytest.mark.parametrize("way", WAYS)
def test_a_plain_store_refuses_a_secret(way, sqlite_url, tmp_path):
    with pytest.raises(tercet.CodecError, match=ADVICE):
        tercet.run(use, way, store=sqlite_url)
    assert TEXT.encode() not in on_disk(tmp_path)


def test_an_encrypted_store_keeps_a_secret(store_url, monkeypatch):
    monkeypatch.setenv("TERCET_KEYS", KEY)
    for way in WAYS:
        assert tercet.run(use, way, store=store_url) == SECRETS


@pytest.mark.anyio
@pytest.mark.parametrize("encrypted", [False, True])
async def test_what_a_client_gives_for_a_secret(encrypted, sqlite_url, tmp_path, monkeypatch):
    if encrypted:
        monkeypatch.setenv("TERCET_KEYS", KEY)
    async with tercet.open_engine(sqlite_url) as engine:
        run = await engine.start(listen)
        await run.wait_idle()
        [question] = await run.questions()
        for give in (
            lambda: engine.start(child, SECRETS),
            lambda: run.call("update", SECRETS),
            lambda: run.call("query"),
            lambda: run.answer(question.id, TEXT),
            lambda: run.send("accounts", {"apiKey": TEXT}),
        ):
            if encrypted:
                await give()
            else:
                with pytest.raises(tercet.CodecError, match=ADVICE):
                    await give()
        if encrypted:
            assert await run.result() == (SecretStr(TEXT), Account(apiKey=TEXT))
            assert (await engine.replay(listen, run.id)).finished
    assert TEXT.encode() not in on_disk(tmp_path)


class Model(pydantic.BaseModel):
    key: SecretStr | None = None
    accounts: Annotated[list[Account], operator.add] = []
    count: int = 0


@dataclasses.dataclass
class Record:
    key: SecretStr | None = None


class Keys(TypedDict):
    key: SecretStr


def graph_of(state, store, node=lambda state: None):
    return StateGraph(state).add_node("n", node).add_edge(START, "n").compile(store)


WRITES = [
    lambda state, store: graph_of(state, store).invoke({"key": TEXT}, THREAD),
    lambda state, store: graph_of(state, store, lambda _: {"key": TEXT}).invoke({}, THREAD),
    lambda state, store: graph_of(
        state, store, lambda _: Command(update={"key": Overwrite(TEXT)})
    ).invoke({}, THREAD),
    lambda state, store: graph_of(state, store).update_state(THREAD, {"key": TEXT}, "n"),
]


@pytest.mark.parametrize("state", [Model, Record, Keys])
@pytest.mark.parametrize("write", WRITES, ids=["input", "node", "overwrite", "edit"])
def test_a_state_field_that_is_given_text_is_a_secret(state, write, tmp_path, monkeypatch):
    with pytest.raises(tercet.CodecError, match=ADVICE):
        write(state, tmp_path / "plain.db")
    monkeypatch.setenv("TERCET_KEYS", KEY)
    write(state, tmp_path / "encrypted.db")
    values = graph_of(state, tmp_path / "encrypted.db").get_state(THREAD).values
    assert values["key"] == SecretStr(TEXT)
    assert TEXT.encode() not in on_disk(tmp_path)


@pytest.mark.parametrize("given", [{"key": TEXT}, {"accounts": [{"apiKey": TEXT}]}])
def test_a_graph_as_a_run_refuses_text_for_a_secret(given, sqlite_url, tmp_path):
    with pytest.raises(tercet.CodecError, match=ADVICE):
        tercet.run(graph_of(Model, None), given, store=sqlite_url)
    assert TEXT.encode() not in on_disk(tmp_path)


@pytest.mark.anyio
async def test_a_key_stays_hidden_wherever_its_graph_is_called(engine):
    class State(TypedDict):
        token: Annotated[str, pydantic.Field(repr=False)]

    app = graph_of(State, None, lambda state: {"token": state["token"] * 2})

    @tercet.task
    async def in_a_task():
        return await app.ainvoke({"token": TEXT})

    @tercet.workflow
    async def call(way):
        if way == "child":
            return await (await tercet.spawn(app, {"token": TEXT})).result()
        return await (in_a_task() if way == "task" else app.ainvoke({"token": TEXT}))

    for way in ("workflow", "task", "child"):
        run = await engine.start(call, way)
        assert await run.result() == {"token": TEXT * 2}
        shown = await shown_of(run)
        assert "<hidden>" in shown and TEXT not in shown


Marked = Annotated[str, pydantic.Field(repr=False)]


class Aliased(pydantic.BaseModel):
    api_key: Marked = pydantic.Field(alias="token")


class AtPath(pydantic.BaseModel):
    api_key: Marked = pydantic.Field(validation_alias=pydantic.AliasPath("token", 0))


@pydantic.dataclasses.dataclass
class Validated:
    token: Marked = ""


@dataclasses.dataclass
class Postponed:
    token: "Marked | None"


@attrs.define
class Private:
    _token: str


@attrs.define
class Defined:
    token: Marked


class Row(NamedTuple):
    token: Marked


class Keys(TypedDict):
    token: NotRequired[Marked]


async def shown_of(run):
    return str([(codec.plain(each.data), each.calls) for each in await run.history()])


@pytest.mark.anyio
@pytest.mark.parametrize("cls", [Validated, Postponed, Defined, Row])
async def test_a_mark_in_an_annotation_hides_a_field(cls, engine):
    run = await engine.start(child, cls(TEXT))
    assert await run.result() == cls(TEXT)
    assert TEXT not in await shown_of(run)


@pytest.mark.anyio
@pytest.mark.parametrize("cls", [Aliased, AtPath, Validated, Postponed, Private, Row, Keys])
async def test_plain_data_for_a_hidden_field_is_hidden_under_any_of_its_names(cls, engine):
    given = {"token": [TEXT] if cls is AtPath else TEXT}
    marked = codec.mark(codec.dump(given), codec.shape(cls), codec.UNENCRYPTED)
    assert codec.load(marked) == given and TEXT not in str(codec.plain(marked))

    state = TypedDict("state", {"given": cls, "written": cls})  # noqa: UP013
    app = graph_of(state, None, lambda state: {"written": state["given"]})
    run = await engine.start(app, {"given": given})
    assert await run.result() == {"given": given, "written": given}
    assert TEXT not in await shown_of(run)


@dataclasses.dataclass
class Holder:
    logins: list[Keys]


@tercet.task
def log_in() -> Holder:
    return Holder([{"token": TEXT}])


@tercet.task
async def is_valid(login: Keys | None) -> bool:
    return True


@tercet.workflow
async def with_login(login: Keys):
    return await echo(login)


@tercet.workflow
async def pass_on_a_login(way):
    login = {"token": TEXT}
    match way:
        case "result":
            login = (await log_in.options(name="renamed")()).logins[0]
        case "argument":
            await is_valid(login=login)
        case "inline":
            await with_login(login)
        case "child":
            await (await tercet.spawn(with_login, login, run_id="child")).result()
        case "message":
            await (channel := tercet.Channel("logins", Keys)).send(login)
            login = await channel.receive()
        case "answer":
            login = await tercet.ask("Login?", Keys, id="login")
    tercet.emit(login)
    return await echo({"user": "public", **login})


@pytest.mark.anyio
@pytest.mark.parametrize("way", ["result", "argument", "inline", "child", "message", "answer"])
async def test_a_hidden_key_of_a_typed_dict_stays_hidden_once_a_hint_has_had_it(way, engine):
    run = await engine.start(pass_on_a_login, way)
    if way == "answer":
        await run.wait_idle()
        await run.answer("login", {"token": TEXT})
    assert await run.result() == {"user": "public", "token": TEXT}
    shown = await shown_of(run) + (
        await shown_of(await engine.get("child")) if way == "child" else ""
    )
    assert "public" in shown and "<hidden>" in shown and TEXT not in shown


def new_login():
    return Keys(token=TEXT)


@tercet.workflow
async def before_its_hint(login):
    await is_valid(await echo(login))


@tercet.workflow
async def by_a_helper(login):
    await echo(new_login())


@tercet.workflow
async def in_a_local_hint(login):
    copy: Keys = {"token": TEXT}
    await echo(copy)


@tercet.workflow
async def in_a_child(login):
    await (await tercet.spawn(before_its_hint, await echo(login))).result()


LOGGING_IN = graph_of(dict, None, lambda state: {"login": new_login()})


@tercet.workflow
async def in_a_graph(login):
    await LOGGING_IN.ainvoke({})


@tercet.workflow
async def unrelated(login):
    await echo(login)


@pytest.mark.anyio
@pytest.mark.parametrize(
    "flow",
    [before_its_hint, by_a_helper, in_a_local_hint, in_a_child, in_a_graph, LOGGING_IN, unrelated],
)
async def test_a_typed_dict_that_the_code_mentions_is_hidden_from_the_start(flow, engine):
    run = await engine.start(flow, {"token": TEXT})
    await run.result()
    assert (TEXT in await shown_of(run)) == (flow is unrelated)


@pytest.mark.anyio
async def test_a_hidden_key_of_the_wrong_type_is_not_quoted(engine):
    @tercet.task
    async def wrong() -> Keys:
        return {"token": [TEXT]}

    @tercet.workflow
    async def call():
        await wrong()

    with pytest.raises(tercet.CodecError, match="token") as caught:
        await engine.run(call)
    assert TEXT not in str(caught.value)


@pytest.mark.anyio
async def test_a_hidden_field_may_have_the_name_of_a_state_key_that_is_shown(engine):
    class State(TypedDict):
        logins: list[Postponed]
        token: str

    app = graph_of(State, None, lambda state: {"logins": state["logins"] * 2})
    run = await engine.start(app, {"logins": [{"token": TEXT}], "token": "public"})
    assert await run.result() == {"logins": [{"token": TEXT}] * 2, "token": "public"}
    shown = await shown_of(run)
    assert "public" in shown and TEXT not in shown


@pytest.mark.anyio
@pytest.mark.parametrize("config", [{"key": TEXT}, {"configurable": {"key": TEXT}}])
async def test_the_config_of_a_graph_that_is_a_run_is_hidden(config, engine):
    app = graph_of(dict, None, lambda state, config: {"size": len(config["configurable"]["key"])})
    given = {**config, "metadata": {"key": TEXT}}

    @tercet.workflow
    async def parent():
        return await (await tercet.spawn(app, {}, given)).result()

    for run in (await engine.start(app, {}, given), await engine.start(parent)):
        assert await run.result() == {"size": len(TEXT)}
        shown = await shown_of(run)
        assert "<hidden>" in shown and TEXT not in shown


def test_a_graph_without_a_store_takes_a_secret():
    app = graph_of(Model, None, lambda state: {"count": len(state.key.get_secret_value())})
    assert app.invoke({"key": TEXT})["count"] == 4
    with pytest.raises(pydantic.ValidationError, match="valid string"):
        app.invoke({"key": 5})


def test_a_states_validation_error_quotes_no_input():
    class State(pydantic.BaseModel):
        user: str
        token: str = pydantic.Field(repr=False, min_length=5)

    with pytest.raises(pydantic.ValidationError, match="user") as of_input:
        graph_of(State, None).invoke({"token": TEXT * 2})
    with pytest.raises(InvalidUpdateError, match="at least 5 characters") as of_node:
        graph_of(State, None, lambda _: {"token": TEXT}).invoke({"user": "a", "token": "12345"})
    for caught in (of_input, of_node):
        assert TEXT not in "".join(traceback.format_exception(caught.value))
