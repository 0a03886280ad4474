"""Whole models as people write them. Each returns its training ops and its outputs."""

from functools import partial

import tensorflow as installed
import tensorflow.compat.v1 as tf

nn, train = tf.nn, tf.train


def training_flag(x):
    flag = tf.placeholder_with_default(False, [], "training")
    x.while_training[flag] = True
    return flag


def fit(loss, optimizer=None):
    """Momentum by default: Adam's first steps magnify the rounding of gradients near zero."""
    optimizer = optimizer or train.MomentumOptimizer(0.02, 0.9)
    loss += tf.losses.get_regularization_loss()
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return optimizer.minimize(loss, train.get_or_create_global_step())


def classify(x, logits, count, optimizer=None):
    loss = tf.losses.sparse_softmax_cross_entropy(x.ints(int(logits.shape[-1]), count), logits)
    return fit(loss, optimizer), [logits, loss]


def adam():
    return train.AdamOptimizer(1e-3, epsilon=1e-3)


def layers_cnn(x):
    y, flag = x(37, 28, 28, 1), training_flag(x)
    for filters in (12, 24):
        y = tf.layers.conv2d(y, filters, 3, padding="same", kernel_regularizer=nn.l2_loss)
        y = nn.relu(tf.layers.batch_normalization(y, training=flag))
        y = tf.layers.max_pooling2d(y, 2, 2)
    y = tf.layers.dropout(tf.layers.dense(tf.layers.flatten(y), 50, nn.relu), training=flag)
    return classify(x, tf.layers.dense(y, 10), 37)


def cifar_tutorial(x):
    y = nn.lrn(
        nn.max_pool(tf.layers.conv2d(x(21, 24, 24, 3), 16, 5, activation=nn.relu), 3, 2, "SAME")
    )
    tf.summary.histogram("activations", y)
    tf.summary.scalar("sparsity", nn.zero_fraction(y))
    y = nn.max_pool(nn.lrn(tf.layers.conv2d(y, 20, 5, 1, "same", activation=nn.relu)), 3, 2, "SAME")
    logits = tf.check_numerics(tf.layers.dense(tf.layers.flatten(y), 10), "logits")
    rate = train.exponential_decay(0.1, train.get_or_create_global_step(), 2, 0.5, staircase=True)
    step, outputs = classify(x, logits, 21, train.GradientDescentOptimizer(rate))
    with tf.control_dependencies([step]):
        average = train.ExponentialMovingAverage(0.99, train.get_global_step())
        return [average.apply(tf.trainable_variables()), tf.summary.merge_all()], outputs


def slim_mobilenet(x):
    slim = installed.contrib.slim
    norm = {"is_training": training_flag(x), "scale": True, "decay": 0.9}
    options = {"normalizer_fn": slim.batch_norm, "normalizer_params": norm}
    with slim.arg_scope([slim.conv2d, slim.separable_conv2d], activation_fn=nn.relu6, **options):
        y = slim.conv2d(x(11, 33, 33, 3), 8, 3, 2, weights_regularizer=slim.l2_regularizer(0.01))
        for filters, stride, rate in [(16, 1, 1), (24, 2, 1), (24, 1, 2)]:
            y = slim.conv2d(slim.separable_conv2d(y, None, 3, 1, stride, rate=rate), filters, 1)
    y = slim.conv2d(slim.avg_pool2d(y, 9), 7, 1, activation_fn=None)
    return classify(x, tf.squeeze(y, [1, 2]), 11, train.RMSPropOptimizer(0.01, momentum=0.9))


def slim_inception(x):
    slim = installed.contrib.slim
    norm = {"is_training": training_flag(x), "updates_collections": None, "fused": False}
    y = slim.conv2d(x(13, 17, 19, 3), 16, 3, normalizer_fn=slim.batch_norm, normalizer_params=norm)
    for _ in range(2):
        wide = slim.conv2d(slim.conv2d(slim.conv2d(y, 6, 1), 9, [1, 7]), 10, [7, 1])
        pooled = slim.conv2d(slim.avg_pool2d(y, 3, 1, "SAME"), 5, 1)
        y = tf.concat([slim.conv2d(y, 8, 1), wide, pooled, slim.max_pool2d(y, 3, 1, "SAME")], 3)
    logits = slim.fully_connected(slim.dropout(tf.reduce_mean(y, [1, 2])), 5, None)
    labels = slim.one_hot_encoding(x.ints(5, 13), 5)
    loss = tf.losses.softmax_cross_entropy(labels, logits, label_smoothing=0.1)
    return slim.learning.create_train_op(loss, adam(), clip_gradient_norm=0.1), loss


def resnet(x):
    flag = training_flag(x)
    y = tf.layers.conv2d(x(16, 16, 16, 3), 16, 3, padding="same")
    for filters, stride in [(16, 1), (32, 2)]:
        z = nn.relu(tf.layers.batch_normalization(y, training=flag))
        y = tf.layers.conv2d(z, filters, 1, stride) if stride > 1 else y
        z = tf.layers.conv2d(tf.pad(z, [[0, 0], [1, 1], [1, 1], [0, 0]]), filters, 3, stride)
        z = nn.relu(tf.layers.batch_normalization(z, training=flag))
        y += tf.layers.conv2d(z, filters, 3, padding="same", use_bias=False)
    return classify(x, tf.layers.dense(tf.reduce_mean(y, [1, 2]), 10), 16)


def unet(x):
    conv = partial(tf.layers.conv2d, kernel_size=3, padding="same", activation=nn.relu)
    top = conv(x(7, 32, 24, 2), 8)
    middle = conv(tf.layers.max_pooling2d(top, 2, 2), 16)
    y = conv(tf.layers.max_pooling2d(middle, 2, 2), 32)
    y = conv(tf.concat([tf.layers.conv2d_transpose(y, 16, 2, 2), middle], -1), 16)
    y = conv(tf.concat([tf.image.resize_images(y, tf.shape(top)[1:3]), top], -1), 8)
    mask, truth = conv(y, 1, activation=tf.sigmoid), tf.round(x(7, 32, 24, 1, low=0))
    dice = 2 * tf.reduce_sum(mask * truth) / tf.reduce_sum(mask + truth)
    return fit(tf.losses.log_loss(truth, mask) - dice), [mask, dice]


def style_transfer(x):
    image = x(5, 20, 20, 3)
    y = tf.layers.conv2d(tf.pad(image, [[0, 0], [2, 2], [2, 2], [0, 0]], "REFLECT"), 12, 5, 2)
    mean, variance = nn.moments(y, [1, 2], keep_dims=True)
    y = tf.depth_to_space(nn.elu((y - mean) / (variance + 1e-3) ** 0.5), 2)
    rows = tf.reshape(y, [-1, 400, 3])
    gram = tf.matmul(rows, rows, transpose_a=True) / 400
    loss = nn.l2_loss(gram) + tf.reduce_mean(tf.image.total_variation(y)) / 1e3
    return fit(loss + tf.losses.huber_loss(image, y)), y


def transformer(x):
    def norm(y):
        return installed.contrib.layers.layer_norm(y, begin_norm_axis=-1)

    def heads(y):
        return tf.transpose(tf.reshape(tf.layers.dense(y, 48), [-1, 19, 4, 12]), [0, 2, 1, 3])

    ids = x.ints(90, 23, 19)
    table = tf.get_variable("table", [90, 48])
    y = nn.embedding_lookup(table, ids) * 7 + tf.get_variable("positions", [19, 48])
    for _ in range(2):
        scores = tf.matmul(heads(y), heads(y), transpose_b=True) / 12**0.5
        scores += (1 - tf.matrix_band_part(tf.ones([19, 19]), -1, 0)) * -1e9
        mixed = tf.einsum("bhqk,bhkd->bqhd", nn.dropout(nn.softmax(scores), rate=0.1), heads(y))
        y = norm(y + tf.layers.dense(tf.reshape(mixed, [-1, 19, 48]), 48))
        z = tf.layers.conv1d(y, 96, 1)
        y = norm(y + tf.layers.dense(z * 0.5 * (1 + tf.erf(z / 2**0.5)), 48))
    logits = tf.tensordot(y, table, [[2], [1]])
    loss = tf.losses.sparse_softmax_cross_entropy(x.ints(90, 23, 19), logits, tf.sign(ids))
    return fit(loss, adam()), [logits, loss]


def vae(x):
    image = x(150, 300, low=0)
    mean, log_variance = tf.split(
        tf.layers.dense(tf.layers.dense(image, 200, nn.softplus), 20), 2, 1
    )
    code = mean + tf.exp(log_variance / 2) * tf.random_normal(tf.shape(mean))
    logits = tf.layers.dense(tf.layers.dense(code, 200, tf.tanh), 300)
    error = tf.reduce_sum(nn.sigmoid_cross_entropy_with_logits(labels=image, logits=logits), 1)
    divergence = tf.reduce_sum(tf.square(mean) + tf.exp(log_variance) - log_variance - 1, 1) / 2
    return fit(tf.reduce_mean(error + divergence), train.AdagradOptimizer(0.01)), logits


def gan_with_gradient_penalty(x):
    def critic(y):
        with tf.variable_scope("critic", reuse=tf.AUTO_REUSE):
            for index in range(2):
                y = nn.leaky_relu(tf.layers.conv2d(y, 12, 5, 2, "same", name=str(index)))
            return tf.layers.dense(tf.layers.flatten(y), 1, name="score")

    with tf.variable_scope("artist"):
        y = tf.reshape(tf.layers.dense(x(18, 10), 256), [-1, 4, 4, 16])
        y = nn.relu(tf.layers.batch_normalization(y, training=True))
        y = tf.layers.conv2d_transpose(y, 8, 5, 2, "same", activation=nn.relu)
        fake = tf.layers.conv2d_transpose(y, 3, 4, 2, "same", activation=tf.tanh)
    real = x(18, 16, 16, 3)
    between = real + tf.random_uniform([18, 1, 1, 1]) * (fake - real)
    slope = tf.norm(tf.layers.flatten(tf.gradients(critic(between), between)[0]), axis=1)
    score = tf.reduce_mean(critic(fake))
    losses = {"artist": -score}
    losses["critic"] = score - tf.reduce_mean(critic(real)) + tf.reduce_mean((slope - 1) ** 2)
    optimizer = train.GradientDescentOptimizer(0.01)
    pairs = [optimizer.compute_gradients(y, tf.trainable_variables(s)) for s, y in losses.items()]
    with tf.control_dependencies([gradient for some in pairs for gradient, _ in some]):
        return [optimizer.apply_gradients(some) for some in pairs], [fake, slope]


def word2vec(x):
    table, weights, biases = x.variable(500, 32), x.variable(500, 32), x.variable(500)
    sampled = x.ints(500, 16, dtype="l"), x(64, 1, low=0.1), x(16, low=0.1)
    words, labels = nn.embedding_lookup(table, x.ints(500, 64)), x.ints(500, 64, 1, dtype="l")
    loss = tf.reduce_mean(nn.nce_loss(weights, biases, labels, words, 16, 500, 1, sampled))
    unit = nn.l2_normalize(table, 1)
    nearest = nn.top_k(tf.matmul(unit[:5], unit, transpose_b=True), 4)
    return fit(loss, train.GradientDescentOptimizer(1.0)), [loss, nearest.values]


def text_cnn(x):
    words = tf.expand_dims(nn.embedding_lookup(x.variable(200, 24), x.ints(200, 45, 31)), -1)
    found = [tf.layers.conv2d(words, 20, [n, 24], activation=nn.relu) for n in (3, 4, 5)]
    pooled = [nn.max_pool(y, [1, y.shape[1], 1, 1], [1] * 4, "VALID") for y in found]
    y = nn.dropout(tf.reshape(tf.concat(pooled, 3), [-1, 60]), x.given(0.5, "f"))
    return classify(x, tf.layers.dense(y, 2), 45, adam())


def language_model(x):
    cells = [nn.rnn_cell.BasicLSTMCell(48) for _ in range(2)]
    words = nn.embedding_lookup(x.variable(60, 48), x.ints(60, 20, 12))
    y, state = nn.dynamic_rnn(nn.rnn_cell.MultiRNNCell(cells), words, dtype=tf.float32)
    logits = tf.layers.dense(tf.reshape(y, [-1, 48]), 60)
    loss = tf.losses.sparse_softmax_cross_entropy(x.ints(60, 240), logits)
    variables = tf.trainable_variables()
    clipped, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.05)
    pairs = [(clipped[index], v) for index, v in enumerate(variables)]
    return train.GradientDescentOptimizer(1.0).apply_gradients(pairs), [state, loss]


def seq2seq_with_attention(x):
    seq2seq, table = installed.contrib.seq2seq, x.variable(30, 16)
    lengths, targets = x.ints(8, 9) + 1, x.ints(30, 9, 6)
    words = nn.embedding_lookup(table, x.ints(30, 9, 8))
    memory, _ = nn.dynamic_rnn(nn.rnn_cell.GRUCell(24), words, lengths, dtype=tf.float32)
    attention = seq2seq.BahdanauAttention(24, memory, lengths)
    cell = seq2seq.AttentionWrapper(nn.rnn_cell.LSTMCell(24), attention, 12)
    head = tf.layers.Dense(30)

    def decode(helper):
        decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(9, tf.float32), head)
        return seq2seq.dynamic_decode(decoder, impute_finished=True, maximum_iterations=6)[0]

    taught = decode(seq2seq.TrainingHelper(nn.embedding_lookup(table, targets), [6] * 9))
    greedy = decode(seq2seq.GreedyEmbeddingHelper(table, tf.fill([9], 1), 2))
    loss = seq2seq.sequence_loss(
        taught.rnn_output, targets, tf.to_float(tf.sequence_mask(lengths, 6))
    )
    return fit(loss), [loss, greedy.sample_id]


def keras_cnn(x):
    layers, flag = tf.keras.layers, training_flag(x)
    y = layers.Conv2D(16, 3, activation="relu")(layers.ZeroPadding2D()(x(19, 20, 20, 3)))
    norm = layers.BatchNormalization()
    y = layers.PReLU(shared_axes=[1, 2])(norm(layers.SeparableConv2D(24, 3, 2)(y), training=flag))
    y = layers.Cropping2D(1)(layers.UpSampling2D()(layers.SpatialDropout2D(0.2)(y, training=flag)))
    y = layers.Dense(6, "softmax")(layers.GlobalMaxPooling2D()(layers.AveragePooling2D()(y)))
    loss = tf.keras.losses.categorical_crossentropy(tf.one_hot(x.ints(6, 19), 6), y)
    return [fit(tf.reduce_mean(loss)), norm.updates], y


def keras_text(x):
    layers = tf.keras.layers
    stack = [
        layers.Embedding(50, 12, mask_zero=True),
        layers.Bidirectional(layers.LSTM(10, return_sequences=True)),
        layers.GRU(9),
        layers.Dense(1, "sigmoid"),
    ]
    model = tf.keras.Sequential(stack)
    y = model(x.ints(4, 14, 7))
    loss = tf.reduce_mean(tf.keras.losses.binary_crossentropy(tf.round(x(14, 1, low=0)), y))
    optimizer = tf.keras.optimizers.Adam(epsilon=1e-3)
    return optimizer.get_updates(loss, model.trainable_weights), y


def policy_with_metrics(x):
    y = tf.layers.dense(x(300, 40), 128, nn.selu)
    policy, value = nn.softmax(tf.layers.dense(y, 6)), tf.layers.dense(y, 1)[:, 0]
    actions, gain = x.ints(6, 300, dtype="l"), x(300) - value
    taken = tf.gather_nd(policy, tf.stack([tf.range(300, dtype=tf.int64), actions], 1))
    entropy = -tf.reduce_sum(policy * tf.log(policy), 1)
    ratio = tf.clip_by_value(taken * 6, 0.8, 1.2)
    loss = tf.reduce_mean(gain**2 - ratio * tf.stop_gradient(gain) - entropy / 100)
    metrics = [
        tf.metrics.accuracy(actions, tf.argmax(policy, 1))[1],
        tf.metrics.auc(actions > 2, taken)[1],
        tf.metrics.mean_iou(actions, tf.argmax(policy, 1), 6)[1],
    ]
    rate = train.piecewise_constant(train.get_or_create_global_step(), [0, 1], [0.1, 0.05, 0.01])
    return [fit(loss, train.MomentumOptimizer(rate, 0.5, use_nesterov=True)), metrics], policy


def handwritten_cnn(x):
    """With no layer library, and batch norm from moving averages that a branch updates."""
    flag = training_flag(x)

    def normalize(y):
        moments = nn.moments(y, [0, 1, 2])
        average = train.ExponentialMovingAverage(0.5)

        def fresh():
            with tf.control_dependencies([average.apply(moments)]):
                return [tf.identity(moment) for moment in moments]

        used = tf.cond(flag, fresh, lambda: [average.average(moment) for moment in moments])
        return nn.batch_normalization(y, *used, x.variable(12), x.variable(12), 1e-3)

    y = nn.conv2d(tf.reshape(x(41, 400), [-1, 20, 20, 1]), x.variable(5, 5, 1, 12), 1, "SAME")
    y = nn.max_pool(nn.relu(normalize(y)), 2, 2, "SAME")
    y = nn.relu(nn.conv2d(y, x.variable(3, 3, 12, 20) / 9, 1, "SAME") + x.variable(20))
    y = nn.fused_batch_norm(y, x.variable(20), x.variable(20))[0]
    y = nn.dropout(tf.reshape(nn.max_pool(y, 2, 2, "SAME"), [-1, 500]), rate=0.2)
    return classify(x, nn.xw_plus_b(y, x.variable(500, 10) / 20, x.variable(10)), 41, adam())


def physics_informed(x):
    place, time = x(700, 1), x(700, 1)
    u = tf.concat([place, time], 1)
    for shape in [(2, 20), (20, 20), (20, 20)]:
        u = tf.tanh(u @ x.variable(*shape) / 2 + x.variable(1, 20))
    u = u @ x.variable(20, 1)
    slope, change = tf.gradients(u, [place, time])
    third = tf.gradients(tf.gradients(slope, place), place)[0]
    residual = change + u * slope + tf.exp(x.variable(1)) * third
    return fit(tf.reduce_mean(residual**2), adam()), residual


def target_network(x):
    def network(state, weights):
        return nn.relu(state @ weights[0] + weights[1]) @ weights[2] / 9

    shapes = [(30, 200), (200,), (200, 4)]
    online, target = ([x.variable(*s, trainable=t) for s in shapes] for t in (True, False))
    wanted = x(130) + 0.9 * tf.reduce_max(network(x(130, 30), target), 1)
    value = tf.reduce_sum(network(x(130, 30), online) * tf.one_hot(x.ints(4, 130), 4), 1)
    with tf.control_dependencies([fit(tf.losses.mean_squared_error(wanted, value, x(130, low=0)))]):
        pairs = [(t, online[index].read_value()) for index, t in enumerate(target)]
        return [t.assign(0.9 * t + 0.1 * new) for t, new in pairs], value


def training_inside_loop(x):
    weights, batches = x.variable(40, 30, use_resource=True), x(4, 50, 40)

    def body(i):
        loss = tf.reduce_mean(tf.tanh(batches[i] @ weights) ** 2)
        with tf.control_dependencies([train.MomentumOptimizer(0.5, 0.9).minimize(loss)]):
            return i + 1

    steps = tf.while_loop(lambda i: i < 4, body, [0], parallel_iterations=1)
    return steps, batches[0] @ weights


def accumulated_gradients(x):
    weights, count = x.variable(40, 30), tf.Variable(0)
    total = tf.Variable(weights.initialized_value() * 0, trainable=False)
    y = tf.tanh(x(200, 40) @ weights)
    optimizer = train.AdagradOptimizer(0.1)

    def apply():
        with tf.control_dependencies([optimizer.apply_gradients([(total.read_value(), weights)])]):
            return tf.group(total.assign(tf.zeros([40, 30])))

    with tf.control_dependencies([total.assign_add(tf.gradients(y * y, weights)[0])]):
        return tf.cond(tf.equal(count.assign_add(1) % 2, 0), apply, tf.no_op), y


def spectral_norm(x):
    weights, guess = x.variable(3, 3, 8, 16), x.variable(1, 16, trainable=False)
    matrix = tf.reshape(weights, [-1, 16])
    left = nn.l2_normalize(tf.matmul(guess, matrix, transpose_b=True))
    right = nn.l2_normalize(left @ matrix)
    with tf.control_dependencies([guess.assign(right)]):
        scaled = weights / tf.reduce_sum(tf.stop_gradient(left) @ matrix * tf.stop_gradient(right))
    y = nn.leaky_relu(nn.conv2d(x(20, 12, 12, 8), scaled, 1, "SAME"))
    return fit(tf.reduce_mean(nn.relu(1 - y))), y


def vgg(x):
    y = x(6, 16, 16, 3)
    for filters in (32, 64, 128):
        for _ in range(2):
            y = tf.layers.conv2d(y, filters, 3, padding="same", activation=nn.relu)
        y = tf.layers.max_pooling2d(y, 2, 2)
    return classify(x, tf.layers.dense(tf.layers.dense(tf.layers.flatten(y), 256, nn.relu), 10), 6)


def tagger(x):
    contrib, lengths = installed.contrib, x.ints(9, 12) + 1
    table = tf.get_variable("table", [40, 10], partitioner=tf.fixed_size_partitioner(3))
    cells = [contrib.rnn.LayerNormBasicLSTMCell(8)], [nn.rnn_cell.GRUCell(8)]
    words = nn.embedding_lookup(table, x.ints(40, 12, 9), max_norm=0.5)
    y = contrib.rnn.stack_bidirectional_dynamic_rnn(*cells, words, None, None, tf.float32, lengths)
    scores = tf.layers.dense(y[0], 5)
    likelihood, moves = contrib.crf.crf_log_likelihood(scores, x.ints(5, 12, 9), lengths)
    return fit(-tf.reduce_mean(likelihood)), contrib.crf.crf_decode(scores, moves, lengths)


def unrolled_characters(x):
    legacy = installed.contrib.legacy_seq2seq
    cell = nn.rnn_cell.DropoutWrapper(nn.rnn_cell.LSTMCell(64), output_keep_prob=0.8)
    words = tf.split(nn.embedding_lookup(x.variable(30, 64), x.ints(30, 25, 8)), 8, 1)
    start = cell.zero_state(25, tf.float32)
    steps, state = legacy.rnn_decoder([tf.squeeze(word, [1]) for word in words], start, cell)
    logits = tf.layers.dense(tf.reshape(tf.concat(steps, 1), [-1, 64]), 30)
    loss = legacy.sequence_loss_by_example([logits], [x.ints(30, 200)], [tf.ones([200])])
    step = installed.contrib.layers.optimize_loss(
        tf.reduce_mean(loss), train.get_or_create_global_step(), 0.1, "Adagrad", clip_gradients=0.1
    )
    return step, state


MODELS = {
    build.__name__: build
    for build in (
        *(layers_cnn, cifar_tutorial, slim_mobilenet, slim_inception, resnet, unet, style_transfer),
        *(transformer, vae, gan_with_gradient_penalty, word2vec, text_cnn, language_model),
        *(seq2seq_with_attention, keras_cnn, keras_text, policy_with_metrics, handwritten_cnn),
        *(physics_informed, target_network, training_inside_loop, tagger, unrolled_characters),
        *(accumulated_gradients, spectral_norm, vgg),
    )
}

OPTIMIZERS = {
    "descent": lambda: train.GradientDescentOptimizer(0.1),
    "momentum": lambda: train.MomentumOptimizer(0.1, 0.9),
    "nesterov": lambda: train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
    "adagrad": lambda: train.AdagradOptimizer(0.1),
    "adadelta": lambda: train.AdadeltaOptimizer(1.0, epsilon=1e-3),
    "rmsprop": lambda: train.RMSPropOptimizer(0.1, momentum=0.5),
    "centered": lambda: train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
    "adam": lambda: train.AdamOptimizer(0.1),
}


def update(optimizer, resource, x):
    """Rows picked twice, in a loop and not at all, beside a dense and a scalar variable."""
    shapes = [(9, 2, 3), (7,), (8, 3), (3,), ()]
    cube, line, rows, dense, scalar = (x.variable(*s, use_resource=resource) for s in shapes)
    ids = x.ints(7, 4, 3, dtype="l")
    looped = tf.map_fn(lambda some: tf.gather(rows, some) * dense, ids, tf.float32)
    terms = [tf.gather(cube, ids), tf.gather(line, ids[0]) * tf.gather(line, ids[1]), looped]
    loss = sum(tf.reduce_sum(tf.sin(term + scalar)) for term in terms) / 10
    return optimizer().minimize(loss, gate_gradients=train.Optimizer.GATE_GRAPH), loss


UPDATES = {
    name + "_resource" * resource: partial(update, optimizer, resource)
    for name, optimizer in OPTIMIZERS.items()
    for resource in (False, True)
}
