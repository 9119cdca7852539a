import dataclasses
import threading
import traceback
from typing import Annotated, Any

import attrs
import pydantic
import pytest
from pydantic import SecretStr

from tercet._errors import CodecError
from tercet._journal import codec
from tercet._journal.codec import NOT_STORED, dump, load, plain, preview
from tests.support.values import round_trip, stored

TEXT = "hu" + "sh"


class Excluded(pydantic.BaseModel):
    user: str
    word: str = pydantic.Field(exclude=True)


class Unprinted(pydantic.BaseModel):
    user: str
    word: Annotated[str, pydantic.Field(repr=False)]


@pydantic.dataclasses.dataclass
class Checked:
    user: str
    word: Annotated[str, pydantic.Field(exclude=True)]


@dataclasses.dataclass
class Data:
    user: str
    word: str = dataclasses.field(repr=False)


@attrs.frozen
class Masked:
    user: str
    word: str = attrs.field(repr=lambda _: "***")


CLASSES = [Excluded, Unprinted, Checked, Data, Masked]


def refusal(function, *args):
    with pytest.raises(CodecError) as caught:
        function(*args)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("cls", CLASSES)
def test_a_hidden_field_is_stored_and_not_shown(cls):
    value = cls(user="ann", word=TEXT)
    data = stored(dump(value))
    assert load(data, cls) == value
    codec.check_shape(data, codec.shape(cls))
    assert plain(data) == {"user": "ann"}
    assert preview(data) == codec.safe_repr(value) == f"{cls.__name__}(user='ann', word=<hidden>)"


@pytest.mark.parametrize("cls", CLASSES)
def test_hiding_a_field_leaves_the_fingerprint_as_in_version_1(cls):
    old = {"~object": [f"m:{cls.__name__}", {"user": "ann", "word": TEXT}]}
    same, other = (dump(cls(user="ann", word=word)) for word in (TEXT, "other"))
    assert codec.fingerprint(old) == codec.fingerprint(same) != codec.fingerprint(other)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("typed", [{"user": "a", "word": {TEXT: 1}}, {"word": TEXT}])
def test_an_error_in_typed_json_quotes_no_hidden_field(cls, typed):
    assert TEXT not in refusal(load, typed, cls)
    assert TEXT not in preview(codec.mark(typed, codec.shape(cls), NOT_STORED))


def test_an_error_in_a_hidden_field_names_the_field_and_the_type():
    shown = refusal(dump, Data("a", 9 * 13717421), Data)
    assert "expected str, found int (at $.word)" in shown
    shown = refusal(dump, Data("a", {TEXT: threading.Lock()}))
    assert "lock" in shown and "(at $.word)" in shown and TEXT not in shown
    for hint in (SecretStr, SecretStr | None):
        assert TEXT not in refusal(dump, TEXT, hint)


def test_a_class_with_hidden_fields_is_hidden_whole_once_it_is_registered():
    cls = dataclasses.make_dataclass("Token", [("word", str, dataclasses.field(repr=False))])
    codec.register_type(cls, lambda token: token.word, cls)
    assert (preview(dump(cls(TEXT))), round_trip(cls(TEXT))) == ("<hidden>", cls(TEXT))


def test_a_secret_deep_in_a_model_is_marked():
    hint, typed = SecretStr, TEXT
    for level in range(6):
        hint, typed = pydantic.create_model(f"M{level}", inner=(hint, ...)), {"inner": typed}
    with pytest.raises(CodecError, match=r"encrypted store.*\(at \$(\.inner){6}\)"):
        codec.mark(typed, codec.shape(hint), codec.UNENCRYPTED)


def test_text_that_fits_a_union_as_it_is_stays_text():
    assert codec.mark(TEXT, codec.shape(SecretStr | str), codec.UNENCRYPTED) == TEXT


def test_a_strict_model_takes_a_marked_secret():
    class Strict(pydantic.BaseModel, strict=True):
        key: SecretStr

    data = codec.mark({"key": TEXT}, codec.shape(Strict), NOT_STORED)
    assert load(data, Strict).key == SecretStr(TEXT)


def test_only_a_secrets_class_is_made_from_the_tag():
    data = dump(SecretStr(TEXT), Any, NOT_STORED)
    assert codec.holds_secret(codec.to_text(data))
    with pytest.raises(CodecError, match="not one of pydantic's secrets"):
        load({"~secret": [f"{__name__}:Data", TEXT]})


def test_an_exception_keeps_its_message_and_shows_it_without_hidden_fields():
    error = ValueError(Excluded(user="ann", word=TEXT))
    error._token = TEXT
    data = codec.dump_error(error)
    assert str(codec.load_error(data)) == str(error)
    assert codec.describe_error(data) == "ValueError: user='ann' word=<hidden>"
    assert TEXT not in str([plain(data), preview(data), codec.safe_repr(error)])


def test_a_secret_is_never_stored_with_an_exception():
    class Settings(pydantic.BaseModel):
        name: str
        key: SecretStr

    with pytest.raises(pydantic.ValidationError) as caught:
        Settings(key=TEXT)
    for error in (caught.value, KeyError(SecretStr(TEXT))):
        assert TEXT not in codec.to_text(codec.dump_error(error))
    assert codec.dump_error(caught.value)["~error"]["args"] == list(caught.value.args)
    [line] = codec.load_error(codec.dump_error(caught.value)).errors()
    assert (line["type"], line["loc"]) == ("missing", ("name",))
