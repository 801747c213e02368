"""Summaries of a checkpoint that TensorFlow writes, whose variables have names of every kind."""

import pytest
import tensorflow as tf

import mltool
from tests.commands import run


@pytest.fixture
def checkpoint(tmp_path):
    def holder(size, name=None):
        return tf.train.Checkpoint(w=tf.Variable(tf.zeros(size), name=name))

    model = tf.train.Checkpoint(enc=holder(6), dec=holder(5), last=holder(4, "head/dense/kernel"))
    return tf.train.Checkpoint(model=model, gain=tf.Variable(tf.zeros(3))).write(str(tmp_path / "c")) + ".index"


def test_a_variable_without_a_scope_belongs_to_its_object(checkpoint):
    modules = mltool.summarize(checkpoint, by="module", depth=2).modules
    assert {each.name: each.parameters for each in modules} == {"model.enc": 6, "model.dec": 5, "head.dense": 4, "": 3}


def test_the_largest_constants_can_be_told_apart(checkpoint):
    lines = run("summary", checkpoint).out.splitlines()
    names = [line.split("\t")[-1] for line in lines if line.startswith("largest")]
    assert names == ["model/enc/w", "model/dec/w", "head/dense/kernel", "gain"]
