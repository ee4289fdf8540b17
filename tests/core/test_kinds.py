"""Telling stages from samples, and naming a program, from words alone."""

import pytest

from crabwrap.core.kinds import name_of, outline, transformation
from crabwrap.core.stages import Table, row_of, sample_words, shapes, stage_of

STAGES = ("align", "sort", "call")
TISSUES = ("liver", "lung", "skin", "bone")


def stages(nodes, links=()):
    """`nodes` has each name's VARS."""
    rows = {name: row_of(name, values) for name, values in nodes.items()}
    table = Table(
        rows=[(row, 1) for row in rows.values()], links=[(rows[a], rows[b]) for a, b in links]
    )
    columns = table.stage_columns()
    return {stage_of(row, columns) for row in rows.values()}


def pipeline(name="n{i}", samples=TISSUES, linked=False, **values):
    nodes, links = {}, []
    for sample in samples:
        names = []
        for stage in STAGES:
            words = {"i": len(nodes), "stage": stage, "sample": sample}
            names.append(name.format(**words))
            nodes[names[-1]] = {key: value.format(**words) for key, value in values.items()}
        links += zip(names, names[1:]) if linked else ()
    return stages(nodes, links)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        {"stage": "{stage}", "x": "{sample}"},
        {"what": "{stage}", "x": "{sample}"},
        {"args": "{stage} {sample} {i}"},
        {"args": "--input {sample} --cmd={stage}"},
        {"name": "{stage}_{i}"},
        {"name": "{sample}_{stage}"},
        {"name": "{sample}+{stage}"},
        {"name": "{stage}{i}", "task": "{i}"},
    ],
)
def test_stages_are_found_and_samples_are_not(shape, linked):
    assert pipeline(linked=linked, **shape) == set(STAGES)


def test_each_script_is_a_stage_even_with_one_node():
    assert stages({"a": {"x": "bin/fit1.py 3"}, "b": {"x": "bin/fit2.py 3"}}) == {
        "fit1.py",
        "fit2.py",
    }


def test_edges_tell_the_stages_when_there_are_fewer_samples():
    assert pipeline("{sample}_{stage}", TISSUES[:2], linked=True) == set(STAGES)


def test_a_named_sample_is_no_stage_however_many_nodes_share_it():
    nodes = {f"n{i}": {"sample": TISSUES[i % 4], "chunk": str(i)} for i in range(40)}
    assert stages(nodes) == {""}


def test_words_that_no_node_shares_are_samples():
    assert stages({f"fit_{tissue}": {"x": tissue} for tissue in TISSUES}) == {""}


def test_a_split_and_a_merge_stand_apart_from_the_layer_between():
    nodes = dict.fromkeys(["split", "merge", *(f"work_{i}" for i in range(9))], {})
    assert stages(nodes) == {"split", "work", "merge"}


def test_a_step_may_be_a_number():
    assert stages({f"n{i}": {"step": str(i % 2)} for i in range(8)}) == {"step0", "step1"}
    assert stages({f"step{i % 2}_{i}": {} for i in range(8)}) == {"step0", "step1"}
    assert stages({f"n{i}": {"step": str(i)} for i in range(8)}) == {""}


def test_shapes_keep_only_the_numbers_that_may_name_a_program():
    texts = ["a_1", "a_2", 'a step="1"', 'a step="2"', "a f1.py", "a f2.py"]
    assert len(set(shapes(texts))) == 5


def test_an_outline_drops_numbers_and_samples():
    assert outline("align liver_1.fq", sample_words("align_liver", "align")) == outline(
        "align lung_22.fq", sample_words("align_lung", "align")
    )
    assert outline("fit1.py") != outline("fit2.py")
    assert outline("--step 1") != outline("--step 2")


def test_pegasus_names_the_program():
    assert transformation('"d::find:4.0"', "find_ID1.sh", "", "find_ID1") == "d::find:4.0"
    assert transformation("", "/bin/pegasus-kickstart", '" -n d::find -N x"', "a") == "d::find"
    assert transformation("", "head", "-n 3", "a") == ""
    cluster = transformation("pegasus::seqexec", "", "", "merge_find_PID1_ID2")
    assert cluster == "pegasus::seqexec merge_find"


def test_names_are_short_and_say_what_runs():
    assert name_of("bin/run.sh", "align s1", "align") == "run.sh align"
    assert name_of("/usr/bin/python3.9", '"-u a/fit.py 1"', "fit.py") == "python3.9 fit.py"
    assert len(name_of("x" * 500)) == 48


@pytest.mark.parametrize("form", ["./bin/{}", "{}.yaml", "01_{}", "{}2fq", "-m tools.{}"])
def test_a_stage_need_not_be_a_plain_word(form):
    assert len(pipeline(args=form.format("{stage}") + " {sample}.fq")) == 3


def test_stages_that_each_run_their_nodes_in_turn():
    nodes = {f"{stage}_{i}": {} for stage in STAGES for i in range(4)}
    links = [(f"{stage}_{i}", f"{stage}_{i + 1}") for stage in STAGES for i in range(3)]
    assert stages(nodes, links) == set(STAGES)


def test_a_numbered_script_for_each_node_is_one_program():
    assert stages({f"n{i}": {"args": f"cfg_{i}.py"} for i in range(50)}) == {""}


def test_chromosomes_and_hashes_are_no_stages():
    assert stages({f"call_chr{c}": {} for c in (1, 2, 3, 4, "X", "Y")}) == {""}
    assert stages({f"j_{key}": {} for key in ("a12", "a13", "a14", "12b", "13b", "c4d")}) == {""}
