"""Paddle's files as people have them, and damaged ones."""

import copy
import json
import random
import shutil

import numpy as np
import pytest

import opc
from opc.frontends import formats
from opc.frontends.mapping import Table


@pytest.fixture
def model(saved, tmp_path):
    for suffix in (".json", ".pdiparams"):
        shutil.copy(saved / f"expand_reshape{suffix}", tmp_path / f"model{suffix}")
    return tmp_path / "model.json"


def ops_of(document):
    return document["program"]["regions"][0]["blocks"][0]["ops"]


def edit(path, change):
    document = json.loads(path.read_text())
    change(ops_of(document))
    path.write_text(json.dumps(document))


def named(ops, name):
    return [op for op in ops if op["#"] == f"1.{name}"]


def assert_works(path, saved):
    recorded = np.load(saved / "expand_reshape.npz")
    result = opc.compile(path, "interp")(recorded["0/x0"], recorded["0/x1"])
    np.testing.assert_allclose(result, recorded["0/y0"], atol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_an_editor_may_have_saved_it(model, saved, encoding):
    text = json.dumps(json.loads(model.read_text()), indent="\t", sort_keys=True)
    model.write_bytes(f"\r\n{text}\n".replace("\n", "\r\n").encode(encoding))
    assert_works(model, saved)


def test_an_import_lists_the_other_file(model):
    parameters = model.with_suffix(".pdiparams")
    assert formats.read(model).files == [parameters]
    assert formats.read(parameters).files == [model]


def test_either_file_or_their_stem_names_the_model(model, saved):
    assert_works(model.with_suffix(".pdiparams"), saved)
    assert_works(model.with_suffix(""), saved)
    model.with_suffix(".pdiparams").rename(model.with_name("模型 v1.2.PDIPARAMS"))
    assert_works(model.rename(model.with_name("模型 v1.2.JSON")), saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: None, "there is no model.pdiparams"),
        (lambda data: b"", "ends within the parameter 'linear_"),
        (lambda data: data[:-1], "ends within the parameter 'linear_"),
        (lambda data: data * 2, "more than the program's 2 parameters"),
        (lambda data: data[48:] + data[:48], r"is f32\[6\], but the file has f32\[6,6\]"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"\x80\x04}.", "pickle"),
    ],
)
def test_bad_parameters_are_named_and_the_shapes_still_reported(model, change, message):
    path = model.with_suffix(".pdiparams")
    path.unlink() if (data := change(path.read_bytes())) is None else path.write_bytes(data)
    with pytest.raises(opc.ParseError, match=message):
        opc.load(model)
    report = opc.verify(model)
    assert len(report.diagnostics) == 1
    assert str(report.types["fetch_name_0"]) == "f32[?,2,3]"


def test_other_files_are_named(model):
    text = model.read_text()
    for content, message in [(text[:500], "ends too early"), ('{"hidden_size": 8}', "no Paddle program")]:
        model.write_text(content)
        with pytest.raises(opc.ParseError, match=message):
            opc.load(model)
    model.rename(model.with_suffix(".pdmodel")).write_bytes(b"\n\x05\x08\x00")
    with pytest.raises(opc.ParseError, match="Paddle 2"):
        opc.load(model.with_suffix(".pdmodel"))
    model.with_suffix(".pdmodel").unlink()
    with pytest.raises(opc.ParseError, match="parameters alone"):
        opc.load(model.with_suffix(".pdiparams"))


def test_an_expand_that_paddle_infers_without_complaint_is_refused(model):
    def change(ops):
        named(ops, "full")[0]["A"][1]["AT"]["D"] = 4.0

    edit(model, change)
    (found,) = opc.verify(model).diagnostics
    assert (found.code, found.op) == ("broadcast", "expand")
    assert found.location.name.startswith("expand_")
    assert "is 6, so it must be 1 or the target's 4" in found.message


def test_unsupported_ops_are_listed_at_once(model):
    def change(ops):
        named(ops, "relu")[0]["#"], named(ops, "reshape")[0]["#"] = "1.eigvals", "3.mine"

    edit(model, change)
    with pytest.raises(opc.UnsupportedError) as caught:
        opc.load(model)
    assert [found.op for found in caught.value.diagnostics] == ["eigvals", "custom_op.mine"]


def test_an_unknown_attribute_is_not_ignored(model):
    edit(model, lambda ops: named(ops, "relu")[0]["A"].append({"N": "slope", "AT": {"#": "0.a_f32", "D": 2}}))
    with pytest.raises(opc.OpcError, match="slope"):
        opc.load(model)


def test_an_op_in_place_changes_what_later_ops_read(model, saved):
    def change(ops):
        relu = named(ops, "relu")[0]
        relu["#"] = "1.relu_"
        named(ops, "add")[1]["I"][0] = relu["I"][0]

    edit(model, change)
    assert_works(model, saved)


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        if key != "OA":
            yield tree, key
            yield from places(tree[key])


def pruned(ops, target):
    """The ops that `target` depends on, and a fetch of its result."""
    kept, needed = [target], {operand["%"] for operand in target["I"]}
    for op in reversed(ops[: ops.index(target)]):
        if op["#"] == "p" or needed & {result["%"] for result in op["O"]}:
            kept.insert(0, op)
            needed |= {operand["%"] for operand in op.get("I", ())}
    return [*kept, {**ops[-1], "I": [{"%": target["O"][0]["%"]}]}]


JUNK = [None, True, 2**31, 2**63, -(2**70), 0.5, 1e300, float("nan"), "", "SAME", "int32", [], [0], {}]


def damage(rng, ops):
    """Mostly changes that keep the file well formed, since those reach the rules."""
    victim, kind = rng.choice([*ops[-5:-1], ops[-2]]), rng.random()
    spots = [
        (at, key)
        for at, key in places(victim.get("A"))
        if key not in ("#", "N") and type(at[key]) is not dict
    ]
    if kind < 0.1:
        holder, key = rng.choice(list(places(victim)))
        holder.pop(key) if kind < 0.03 else holder.__setitem__(key, copy.deepcopy(rng.choice(JUNK)))
    elif kind < 0.2:
        victim["#"] = f"1.{rng.choice(sorted(Table.of('paddle').rules))}"
    elif (kind < 0.5 or not spots) and isinstance(victim.get("I"), list) and victim["I"]:
        earlier = [at[key] for at, key in places(ops[: ops.index(victim)]) if key == "%"]
        victim["I"][rng.randrange(len(victim["I"]))] = {"%": copy.deepcopy(rng.choice([0, *earlier]))}
    elif spots:
        holder, key = rng.choice(spots)
        if isinstance(holder[key], list):
            holder[key] = rng.choice([[], holder[key][1:], holder[key] * 2])
        elif isinstance(holder[key], bool):
            holder[key] = not holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(JUNK)) if kind > 0.85 else rng.randint(-3, 7)


def fuzz(saved, folder, count, seed):
    rng, outcomes = random.Random(seed), set()
    texts = {
        path: path.read_text() for path in sorted(saved.glob("*.json")) if "transformer" not in path.name
    }
    for _ in range(count):
        path = rng.choice(list(texts))
        document = json.loads(texts[path])
        ops = ops_of(document)
        ops[:] = pruned(ops, rng.choice([op for op in ops if op.get("I") and op["#"] != "1.fetch"]))
        for _ in range(rng.randint(1, 2)):
            damage(rng, ops)
        (folder / "model.json").write_text(json.dumps(document))
        if path.with_suffix(".pdiparams").exists():
            data = bytearray(path.with_suffix(".pdiparams").read_bytes())
            data[rng.randrange(32 if rng.random() < 0.1 else len(data))] = rng.randrange(256)
            (folder / "model.pdiparams").write_bytes(data)
        outcomes.add(opc.verify(folder / "model.json").ok)
    return outcomes


def test_damage_gives_a_diagnostic_and_never_a_traceback(saved, tmp_path):
    assert fuzz(saved, tmp_path, 250, seed=0) == {True, False}
