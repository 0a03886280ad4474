"""Functions that TensorFlow spells out in several ops. `x` makes inputs: see case.Inputs."""

import tensorflow.compat.v1 as tf

nn, image, losses, laws = tf.nn, tf.image, tf.losses, tf.distributions


def normal(x):
    p, q = (laws.Normal(x(5, 2), x(2, low=0.5)) for _ in range(2))
    return p.prob(x(5, 2)), p.entropy(), laws.kl_divergence(p, q), p.sample(3)


def categorical(x):
    law = laws.Categorical(x(5, 4))
    return law.log_prob(x.ints(4, 5)), law.entropy(), law.mode()


def one_hot_as_of_old(x):
    places = tf.stack([tf.range(6), x.ints(4, 6)], 1)
    return tf.sparse_to_dense(places, [6, 4], 1.0, 0.5), tf.sparse_to_dense(
        [[1], [3]], [5], x(2), x()
    )


CASES = {
    "normal": normal,
    "categorical": categorical,
    "one_hot_as_of_old": one_hot_as_of_old,
    "weighted_loss": lambda x: losses.absolute_difference(x(4, 3), x(4, 3), x(4, 1)),
    "hinge": lambda x: losses.hinge_loss(tf.round(x(4, 3, low=0)), x(4, 3)),
    "pairwise": lambda x: losses.mean_pairwise_squared_error(x(4, 3), x(4, 3)),
    "cosine": lambda x: losses.cosine_distance(x(4, 3), x(4, 3), 1),
    "weighted_entropy": lambda x: nn.weighted_cross_entropy_with_logits(x(4, 3), x(4, 3), 2.0),
    "confusion": lambda x: tf.confusion_matrix(x.ints(3, 9), x.ints(3, 9)),
    "logsumexp": lambda x: tf.reduce_logsumexp(x(4, 3) * 99, 1),
    "norms": lambda x: [tf.norm(x(4, 3), order, 1) for order in (1, 2, 3, float("inf"))],
    "clipping": lambda x: (tf.clip_by_norm(x(4, 3), 0.5, [1]), tf.clip_by_value(x(9), x(), 1)),
    "deviation": lambda x: (tf.math.reduce_std(x(4, 3), 0), tf.count_nonzero(x.ints(2, 9))),
    "sorting": lambda x: (tf.sort(x(3, 5), 0), tf.argsort(x(7), direction="DESCENDING")),
    "batch_gather": lambda x: tf.batch_gather(x(3, 5, 2), x.ints(5, 3, 4)),
    "gather_batches": lambda x: tf.gather(x(3, 5, 2), x.ints(5, 3, 4), axis=1, batch_dims=1),
    "meshgrid": lambda x: tf.meshgrid(x(3), x(4)),
    "eye": lambda x: x(3, 3) + tf.eye(3) + tf.eye(tf.size(x(3))),
    "diagonals": lambda x: (tf.matrix_diag(x(2, 3)), tf.trace(x(2, 3, 5)), tf.trace(x(4, 2))),
    "partition": lambda x: tf.dynamic_partition(x(6, 2), x.ints(3, 6), 4),
    "segment_mean": lambda x: tf.unsorted_segment_mean(x(6, 2), x.ints(3, 6), 4),
    "ensure_shape": lambda x: tf.ensure_shape(x(3, 2), [3, None]),
    "print": lambda x: tf.Print(x(3), [x.ints(3, 2)], "values: "),
    "swish": lambda x: x(5) * tf.log_sigmoid(x(5)) + nn.crelu(x(5))[:5],
    "atrous": lambda x: nn.atrous_conv2d(x(2, 9, 8, 3), x(3, 3, 3, 2, whole=True), 3, "SAME"),
    "dilated_pool": lambda x: nn.pool(x(2, 9, 3), [2], "MAX", "VALID", [2]),
    "standardize": lambda x: image.per_image_standardization(x(5, 4, 3)),
    "grayscale": lambda x: image.grayscale_to_rgb(image.rgb_to_grayscale(x(2, 5, 4, 3))),
    "crop_or_pad": lambda x: image.resize_image_with_crop_or_pad(x(2, 5, 4, 3), 3, 7),
    "flips": lambda x: image.rot90(image.random_flip_left_right(x(4, 5, 4, 3)), 3),
    "random_crop": lambda x: tf.random_crop(x(9, 9, 3), [4, 4, 3]),
    "to_bytes": lambda x: image.convert_image_dtype(x(5, 4, 3), tf.uint8, saturate=True),
    "ssim": lambda x: image.ssim(x(2, 12, 13, 3, low=0), x(2, 12, 13, 3, low=0), 1.0),
    "psnr": lambda x: image.psnr(x(2, 4, 4, 3), x(2, 4, 4, 3), 1.0),
    "sobel": lambda x: image.sobel_edges(x(2, 5, 6, 3)),
}
