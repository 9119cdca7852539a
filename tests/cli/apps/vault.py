"""Workflows whose every hidden value has "hush" in it."""

import contextlib
import dataclasses

import attrs
import pydantic

import tercet
from tercet.graph import START, Send, StateGraph, interrupt


def private(what):
    # Put together here, since tracebacks quote the source.
    return "hu" + f"sh-{what}"


class Login(pydantic.BaseModel):
    user: str
    password: str = pydantic.Field(exclude=True)
    _session: str = pydantic.PrivateAttr(default_factory=lambda: private("private"))


@dataclasses.dataclass
class Database:
    host: str
    password: str = dataclasses.field(repr=False)
    port: int = 5432


@attrs.frozen
class Client:
    token: str = attrs.field(repr=False, default=private("default"))
    _nonce: str = private("nonce")


@dataclasses.dataclass
class Refused(Exception):
    user: str
    token: str = dataclasses.field(repr=False)


class Account(pydantic.BaseModel):
    name: str
    key: pydantic.SecretStr


logins = tercet.Channel("logins", Login)
keys = tercet.Channel("keys", Account)


def everything():
    return [
        Login(user="ann", password=private("excluded")),
        Database("db", private("repr")),
        Client(),
    ]


@tercet.task
async def echo(value):
    tercet.emit(value)
    return value


@tercet.task(retry=tercet.Retry(2, 0.001))
async def fail(how):
    if how == "validation":
        Account(key=private("input"))
    raise Refused("ann", private("error")) if how == "fields" else ValueError(everything()[0])


@tercet.workflow
async def child(value):
    return value


@tercet.workflow
async def job(database: Database):
    async def connect(login: Login):
        return login

    for value in everything():
        await echo(value)
    await (await tercet.spawn(child, everything())).result()
    for how in ("validation", "fields", "argument"):
        with contextlib.suppress(Exception):
            await fail(how)
    async with tercet.open_rpc(connect):
        login = await logins.receive()
    answer = await tercet.ask(database, Database)
    if answer.host == "nowhere":
        raise ExceptionGroup("both", [Refused("ann", login.password), ValueError(login)])
    return [login, answer]


@tercet.workflow
async def unlock(key: pydantic.SecretStr):
    again = await echo(key)
    others = [(await keys.receive()).key, await tercet.ask("Key?", pydantic.SecretStr)]
    return [again, *others], sum(len(each.get_secret_value()) for each in (again, *others))


class State(pydantic.BaseModel):
    topic: str
    token: str = pydantic.Field("", repr=False)
    database: Database | None = None


def issue(state):
    return {"token": private("node"), "database": {"host": "db", "password": private("nested")}}


def use(arg):
    return {"topic": interrupt(arg)}


builder = StateGraph(State).add_node(issue).add_node(use).add_edge(START, "issue")
builder.add_conditional_edges("issue", lambda state: Send("use", {"token": state.token}))
graph = builder.compile(name="graph")
