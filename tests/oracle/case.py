"""Runs a graph in TensorFlow and writes it, with its feeds and results, as a case's folder."""

import json
import zlib

import numpy as np
import tensorflow.compat.v1 as tf

CONFIG = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


class Inputs:
    """Makes placeholders with seeded values. `unknown` is how many leading sizes they hide."""

    def __init__(self, name, unknown):
        self.random = np.random.RandomState(zlib.crc32(name.encode()))
        self.unknown = unknown
        self.feeds = {}
        self.while_training = {}

    def given(self, value, dtype=None, whole=False):
        value = np.asarray(value, dtype)
        hidden = 0 if whole else self.unknown
        shape = [None if axis < hidden else size for axis, size in enumerate(value.shape)]
        placeholder = tf.placeholder(value.dtype, shape, "in")
        self.feeds[placeholder] = value
        return placeholder

    def __call__(self, *shape, low=-1.0, high=1.0, dtype="f", whole=False):
        return self.given(self.random.uniform(low, high, shape), dtype, whole)

    def ints(self, limit, *shape, dtype="i"):
        return self.given(self.random.randint(limit, size=shape), dtype)

    def variable(self, *shape, **options):
        return tf.Variable(self.random.uniform(-1, 1, shape).astype("f"), **options)


def write(folder, model, feeds, flags, expected, tolerance):
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(str(folder / "feeds.npz"), **{t.name: value for t, value in feeds.items()})
    np.savez(str(folder / "expected.npz"), **expected)
    for key in expected:
        flags = flags + ["--gradient" if "," in key else "--fetch", key]
    spec = {"args": flags, "tolerance": tolerance}
    if isinstance(model, str):
        spec["model"] = model
    else:
        (folder / "graph.pb").write_bytes(model.SerializeToString())
    (folder / "case.json").write_text(json.dumps(spec))


def results(structure):
    return [tf.identity(tensor, "out") for tensor in tf.nest.flatten(structure)]


def weighted_sum(outputs):
    terms = []
    for y in (y for y in outputs if y.dtype.is_floating):
        weights = tf.sin(tf.cast(tf.range(tf.size(y)), tf.float32) + 1 + len(terms))
        terms.append(tf.reduce_sum(tf.cast(tf.reshape(y, [-1]), tf.float32) * weights))
    return tf.identity(sum(terms, 0.0), "loss")


def gradients_of(loss, candidates):
    """Those that TensorFlow can build, dense, under the text that --gradient takes."""
    sources = [source for source in candidates if source.dtype.is_floating]
    try:
        gradients = tf.gradients(loss, sources) if sources else []
    except LookupError:  # Some op has no gradient.
        gradients = []
    return {
        loss.name + "," + sources[index].name: tf.identity(tf.convert_to_tensor(gradient), "grad")
        for index, gradient in enumerate(gradients)
        if gradient is not None
    }


def write_function(folder, build, inputs):
    """Checks values, TensorFlow's gradient graph, and our gradients with and without that graph."""
    outputs = results(build(inputs))
    graph = tf.get_default_graph()
    setup = ["--setup", tf.global_variables_initializer().name]
    loss = weighted_sum(outputs)
    forward = graph.as_graph_def()
    gradients = gradients_of(loss, inputs.feeds)
    ours = {**{y.name: y for y in outputs}, **gradients}
    theirs = {gradient.name: gradient for gradient in gradients.values()}
    with tf.Session(config=CONFIG) as session:
        session.run(setup[1])
        ours, theirs = session.run((ours, theirs), inputs.feeds)
    write(folder, graph.as_graph_def(), inputs.feeds, setup, {**ours, **theirs}, 2e-4)
    if theirs and any(node.op == "Switch" for node in forward.node):
        write(folder.with_name(folder.name + "_forward"), forward, inputs.feeds, setup, ours, 2e-4)


def write_model(folder, build, inputs):
    """Checks three training steps and one of our gradients, then the model frozen and served."""
    steps, outputs = build(inputs)
    targets, outputs = [tf.group(steps).name], results(outputs)
    variables = [tf.identity(v, "value") for v in tf.global_variables()]
    gradients = gradients_of(weighted_sum(outputs), tf.trainable_variables()[:1])
    saver = tf.train.Saver()
    setup = tf.local_variables_initializer().name
    folder.mkdir(parents=True, exist_ok=True)
    start = str(folder / "model")
    with tf.Session(config=CONFIG) as session:
        session.run(tf.global_variables_initializer())
        saver.save(session, start)
    feeds = {**inputs.feeds, **inputs.while_training}
    with tf.Session(config=CONFIG) as session:
        saver.restore(session, start)
        session.run(setup)
        for _ in range(3):
            session.run(targets, feeds)
        # One after the other, since computing an output may update a variable.
        expected = session.run({t.name: t for t in variables})
        expected.update(session.run({**{t.name: t for t in outputs}, **gradients}, feeds))
        flags = ["--restore", "model", "--setup", setup, "--target", targets[0], "--steps", "3"]
        write(folder, "model.meta", feeds, flags, expected, 2e-3)
        saver.save(session, str(folder / "trained"), write_meta_graph=False)
    with tf.Session(config=CONFIG) as session:
        saver.restore(session, str(folder / "trained"))
        expected = session.run({t.name: t for t in outputs}, inputs.feeds)
        saver.restore(session, str(folder / "trained"))
        served = folder.with_name(folder.name + "_served")
        write(served, "model", inputs.feeds, [], expected, 5e-4)
        builder = tf.saved_model.Builder(str(served / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], strip_default_attrs=True)
        builder.save()
        names = [t.op.name for t in outputs + list(inputs.feeds)]
        try:
            frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
            with tf.Graph().as_default(), tf.Session(config=CONFIG) as check:
                tf.import_graph_def(frozen, name="")
                check.run(list(expected), {t.name: value for t, value in inputs.feeds.items()})
        except (ValueError, tf.OpError):  # TensorFlow can't freeze resource variables in a loop.
            return
        write(folder.with_name(folder.name + "_frozen"), frozen, inputs.feeds, [], expected, 5e-4)
