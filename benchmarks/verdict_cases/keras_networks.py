"""Models made of Keras layers. Each function takes the input and returns the output."""

from keras import layers, ops
from keras.src.applications.mobilenet_v2 import _inverted_res_block
from keras.src.applications.nasnet import _normal_a_cell, _reduction_a_cell
from keras.src.applications.resnet import stack_residual_blocks_v2


def encoder(x):
    """Transformer blocks with the norm after the residual."""
    for _ in range(2):
        attended = layers.MultiHeadAttention(num_heads=4, key_dim=8)(x, x)
        x = layers.LayerNormalization()(x + attended)
        hidden = layers.Dense(64, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(32)(hidden))
    return layers.Dense(10)(layers.GlobalAveragePooling1D()(x))


def gated_decoder(x):
    """Transformer blocks with grouped queries, RMS norms and a gated feed-forward layer."""
    for _ in range(2):
        normed = layers.RMSNormalization()(x)
        attention = layers.GroupQueryAttention(head_dim=8, num_query_heads=4, num_key_value_heads=2)
        x = x + attention(normed, normed, use_causal_mask=True)
        normed = layers.RMSNormalization()(x)
        hidden = layers.Dense(64, activation="silu")(normed) * layers.Dense(64)(normed)
        x = x + layers.Dense(32)(hidden)
    return layers.Dense(10)(x)


def recurrent(x, cells, bidirectional=False):
    x = layers.Conv1D(16, 3, padding="causal", activation="relu")(x)
    for cell in cells:
        layer = getattr(layers, cell)(16, return_sequences=True)
        if bidirectional:
            layer = layers.Bidirectional(layer)
        x = layer(x)
    return layers.Dense(10)(x)


def unet(x):
    """Separable convolutions on the way down, and transposed ones on the way up."""
    skipped = []
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(x)
    for width in (32, 48):
        skipped.append(x)
        x = layers.SeparableConv2D(width, 3, strides=2, padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    for width in (32, 16):
        x = layers.Conv2DTranspose(width, 3, strides=2, padding="same", activation="relu")(x)
        x = layers.Concatenate()([layers.BatchNormalization()(x), skipped.pop()])
    return layers.Conv2D(3, 1)(x)


def autoencoder(x):
    """Separable and transposed convolutions in one dimension, around a dense code."""
    for width in (16, 32):
        x = layers.SeparableConv1D(width, 3, strides=2, padding="same", depth_multiplier=2)(x)
        x = layers.LeakyReLU()(layers.BatchNormalization()(x))
    code = layers.Dense(16, activation="tanh")(layers.Flatten()(x))
    x = layers.Reshape((4, 32))(layers.Dense(128)(code))
    for width in (16, 8):
        x = layers.Conv1DTranspose(width, 3, strides=2, padding="same")(layers.ReLU()(x))
    return x


def resnet_v2(x):
    """The blocks of Keras's ResNet50V2, which has no setting for its widths."""
    x = layers.Conv2D(16, 7, strides=2)(layers.ZeroPadding2D(3)(x))
    x = layers.MaxPooling2D(3, strides=2)(layers.ZeroPadding2D(1)(x))
    x = stack_residual_blocks_v2(x, 8, 2, name="conv2")
    x = stack_residual_blocks_v2(x, 16, 2, stride1=1, name="conv3")
    x = layers.ReLU()(layers.BatchNormalization()(x))
    return layers.Dense(10)(layers.GlobalAveragePooling2D()(x))


def xception(x):
    """Two blocks of Xception's entry flow and one of its middle flow."""

    def separable(x, width, count):
        for _ in range(count):
            x = layers.SeparableConv2D(width, 3, padding="same", use_bias=False)(layers.ReLU()(x))
            x = layers.BatchNormalization()(x)
        return x

    x = layers.Conv2D(8, 3, strides=2, use_bias=False)(x)
    x = layers.ReLU()(layers.BatchNormalization()(x))
    for width in (16, 32):
        shortcut = layers.BatchNormalization()(layers.Conv2D(width, 1, strides=2, use_bias=False)(x))
        x = shortcut + layers.MaxPooling2D(3, strides=2, padding="same")(separable(x, width, 2))
    x = x + separable(x, 32, 3)
    return layers.Dense(10)(layers.GlobalAveragePooling2D()(layers.ReLU()(x)))


def text_cnn(x, vocabulary):
    """Convolutions of several widths side by side, over an embedding."""
    x = layers.Embedding(vocabulary, 32)(x)
    pooled = [layers.GlobalMaxPooling1D()(layers.Conv1D(16, size, activation="relu")(x)) for size in (3, 4, 5)]
    x = layers.Dense(32, activation="relu")(layers.Concatenate()(pooled))
    return layers.Dense(10)(layers.Dropout(0.5)(x))


def tabular(x):
    """Dense layers with a batch norm after each activation."""
    for width in (64, 64, 32):
        x = layers.Dense(width, activation="relu")(x)
        x = layers.Dropout(0.2)(layers.BatchNormalization()(x))
    return layers.Dense(10, activation="softmax")(x)


def conv_block(x, width, size=1, *, scale=True, **arguments):
    x = layers.Conv2D(width, size, padding="same", use_bias=False, **arguments)(x)
    return layers.ReLU()(layers.BatchNormalization(scale=scale)(x))


def inception(x):
    """A block of InceptionV3 with square kernels and one with factored kernels. Its batch norms have no scale."""

    def branch(x, width, *sizes):
        for size in sizes:
            x = conv_block(x, width, size, scale=False)
        return x

    x = layers.MaxPooling2D(3, strides=2)(conv_block(x, 16, 3, strides=2, scale=False))
    for short, long in (([5], [3, 3]), ([(1, 7), (7, 1)], [(7, 1), (1, 7), (7, 1), (1, 7)])):
        pooled = layers.AveragePooling2D(3, strides=1, padding="same")(x)
        branches = [branch(x, 16, 1), branch(x, 16, 1, *short), branch(x, 16, 1, *long), branch(pooled, 8, 1)]
        x = layers.Concatenate()(branches)
    return layers.Dense(10)(layers.GlobalAveragePooling2D()(x))


def deeplab(x):
    """DeepLabV3+: a pyramid of dilated convolutions, and a decoder that also reads early features."""
    early = conv_block(x, 16, 3, strides=2)
    x = conv_block(early, 24, 3, strides=2)
    pooled = conv_block(layers.GlobalAveragePooling2D(keepdims=True)(x), 16)
    pyramid = [layers.UpSampling2D(x.shape[1:3], interpolation="bilinear")(pooled), conv_block(x, 16)]
    pyramid += [conv_block(x, 16, 3, dilation_rate=rate) for rate in (2, 4, 6)]
    x = layers.UpSampling2D(interpolation="bilinear")(conv_block(layers.Concatenate()(pyramid), 16))
    x = conv_block(layers.Concatenate()([x, conv_block(early, 8)]), 16, 3)
    return layers.Conv2D(5, 1)(layers.UpSampling2D(interpolation="bilinear")(x))


def keyword_spotter(x):
    """DS-CNN, as in MLPerf Tiny."""
    x = layers.Conv2D(32, (10, 4), strides=2, padding="same")(x)
    x = layers.ReLU()(layers.BatchNormalization()(x))
    for _ in range(3):
        x = layers.ReLU()(layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x)))
        x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(32, 1)(x)))
    x = layers.Flatten()(layers.AveragePooling2D(x.shape[1:3])(x))
    return layers.Dense(12, activation="softmax")(x)


def generator(x):
    """DCGAN's generator, as in TensorFlow's tutorial."""
    x = layers.LeakyReLU()(layers.BatchNormalization()(layers.Dense(4 * 4 * 16, use_bias=False)(x)))
    x = layers.Reshape((4, 4, 16))(x)
    for width, stride in ((16, 1), (8, 2)):
        x = layers.Conv2DTranspose(width, 5, strides=stride, padding="same", use_bias=False)(x)
        x = layers.LeakyReLU()(layers.BatchNormalization()(x))
    return layers.Conv2DTranspose(1, 5, strides=2, padding="same", use_bias=False, activation="tanh")(x)


def recommender(x, vocabulary):
    """Neural collaborative filtering. The input is the id of a user and that of an item."""

    def embed(width):
        return [layers.Embedding(vocabulary, width)(x[:, column]) for column in (0, 1)]

    hidden = layers.Concatenate()(embed(48))
    for width in (32, 16):
        hidden = layers.Dense(width, activation="relu")(hidden)
    return layers.Dense(1)(layers.Concatenate()([layers.Multiply()(embed(16)), hidden]))


def blazeface(x):
    """MediaPipe's face detector. Its shortcuts are padded with channels, and it has SSD's heads at two scales."""

    def block(x, width, stride=1):
        hidden = layers.Conv2D(width, 1)(layers.DepthwiseConv2D(5, strides=stride, padding="same")(x))
        if stride > 1:
            x = layers.MaxPooling2D(stride)(x)
        return layers.ReLU()(hidden + ops.pad(x, [(0, 0), (0, 0), (0, 0), (0, width - x.shape[3])]))

    x = layers.Conv2D(8, 5, strides=2, padding="same", activation="relu")(x)
    fine = block(block(block(x, 12), 16, 2), 24)
    coarse = block(block(fine, 32, 2), 32)

    def head(width):
        scales = [layers.Conv2D(anchors * width, 1)(x) for x, anchors in ((fine, 2), (coarse, 6))]
        return layers.Concatenate(axis=1)([layers.Reshape((-1, width))(each) for each in scales])

    return layers.Concatenate()([head(16), head(1)])


def movenet(x):
    """MoveNet without its decoding: inverted residuals, a feature pyramid, and CenterNet's four heads."""

    def depthwise(x, stride=1):
        x = layers.DepthwiseConv2D(3, strides=stride, padding="same", use_bias=False)(x)
        return layers.ReLU(6)(layers.BatchNormalization()(x))

    x = conv_block(x, 8, 3, strides=2)
    levels = []
    for width in (16, 24):
        x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(2 * width, 1, use_bias=False)(x)))
        x = layers.BatchNormalization()(layers.Conv2D(width, 1, use_bias=False)(depthwise(x, 2)))
        levels.append(x)
    fine, coarse = (layers.Conv2D(16, 1)(level) for level in levels)
    x = conv_block(depthwise(fine + layers.UpSampling2D(interpolation="bilinear")(coarse)), 16)
    heads = ((1, "sigmoid"), (17, "sigmoid"), (34, None), (34, None))
    return layers.Concatenate()([layers.SeparableConv2D(n, 3, padding="same", activation=kind)(x) for n, kind in heads])


def nasnet(x):
    """A reduction cell and a normal cell of Keras's NASNetMobile, which has no setting for fewer than four."""
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, strides=2, use_bias=False)(x))
    x, previous = _reduction_a_cell(x, None, 8, block_id="reduction")
    x, _ = _normal_a_cell(x, previous, 8, block_id="normal")
    return layers.Dense(10)(layers.GlobalAveragePooling2D()(layers.ReLU()(x)))


def pix2pix(x):
    """The generator of TensorFlow's CycleGAN tutorial, which is pix2pix's with instance norms."""
    skipped = [layers.LeakyReLU()(layers.Conv2D(8, 4, strides=2, padding="same", use_bias=False)(x))]
    for width in (16, 32):
        x = layers.Conv2D(width, 4, strides=2, padding="same", use_bias=False)(skipped[-1])
        skipped.append(layers.LeakyReLU()(layers.GroupNormalization(groups=-1)(x)))
    x = skipped.pop()
    for width in (16, 8):
        x = layers.Conv2DTranspose(width, 4, strides=2, padding="same", use_bias=False)(x)
        x = layers.Concatenate()([layers.ReLU()(layers.GroupNormalization(groups=-1)(x)), skipped.pop()])
    return layers.Conv2DTranspose(3, 4, strides=2, padding="same", activation="tanh")(x)


def anomaly_detector(x):
    """The dense autoencoder of MLPerf Tiny."""
    features = x.shape[1]
    for width in (32, 32, 32, 8, 32, 32, 32):
        x = layers.ReLU()(layers.BatchNormalization()(layers.Dense(width)(x)))
    return layers.Dense(features)(x)


def efficientdet(x):
    """EfficientDet-Lite: a pyramid summed in both directions, and heads whose levels share all but the batch norms."""

    def fuse(*maps):
        x = layers.SeparableConv2D(16, 3, padding="same")(layers.ReLU(6)(layers.Add()(list(maps))))
        return layers.BatchNormalization()(x)

    x = conv_block(x, 8, 3, strides=2)
    levels = []
    for width in (16, 24, 32):
        x = layers.SeparableConv2D(width, 3, strides=2, padding="same", use_bias=False)(x)
        x = layers.ReLU(6)(layers.BatchNormalization()(x))
        levels.append(layers.BatchNormalization()(layers.Conv2D(16, 1)(x)))
    fine, middle, coarse = levels
    between = fuse(middle, layers.UpSampling2D()(coarse))
    fine = fuse(fine, layers.UpSampling2D()(between))
    middle = fuse(middle, between, layers.MaxPooling2D(3, 2, "same")(fine))
    coarse = fuse(coarse, layers.MaxPooling2D(3, 2, "same")(middle))

    def head(width):
        hidden, last = (layers.SeparableConv2D(n, 3, padding="same") for n in (16, 3 * width))
        maps = [last(layers.ReLU(6)(layers.BatchNormalization()(hidden(each)))) for each in (fine, middle, coarse)]
        return layers.Concatenate(axis=1)([layers.Reshape((-1, width))(each) for each in maps])

    return layers.Concatenate()([head(4), head(5)])


def facenet(x):
    """Inception-ResNet blocks, whose residuals are scaled down, and an embedding of unit length."""

    def branch(x, sizes):
        for size in sizes:
            x = conv_block(x, 8, size, scale=False)
        return x

    for width, factor, branches in ((16, 0.17, ([1], [1, 3], [1, 3, 3])), (32, 0.1, ([1], [1, (1, 7), (7, 1)]))):
        x = conv_block(x, width, 3, strides=2, scale=False)
        mixed = layers.Concatenate()([branch(x, sizes) for sizes in branches])
        x = layers.ReLU()(x + factor * layers.Conv2D(width, 1)(mixed))
    x = layers.Dense(16, use_bias=False)(layers.GlobalAveragePooling2D()(x))
    return layers.UnitNormalization()(layers.BatchNormalization(scale=False)(x))


def yolov4_tiny(x):
    """Darknet's blocks that route half of their channels, and a head at each of two scales."""

    def conv(x, width, size=3, stride=1):
        if stride > 1:
            x = layers.ZeroPadding2D(((1, 0), (1, 0)))(x)
        x = layers.Conv2D(width, size, stride, "valid" if stride > 1 else "same", use_bias=False)(x)
        return layers.LeakyReLU(0.1)(layers.BatchNormalization()(x))

    x = conv(conv(x, 8, stride=2), 16, stride=2)
    x = conv(x, 16)
    first = conv(ops.split(x, 2, axis=-1)[1], 8)
    fine = conv(layers.Concatenate()([conv(first, 8), first]), 16, 1)
    coarse = conv(conv(layers.MaxPooling2D()(layers.Concatenate()([x, fine])), 32), 16, 1)
    fine = layers.Concatenate()([layers.UpSampling2D()(conv(coarse, 8, 1)), fine])
    heads = [layers.Conv2D(3 * 7, 1)(conv(level, width)) for level, width in ((fine, 16), (coarse, 32))]
    return layers.Concatenate(axis=1)([layers.Reshape((-1, 7))(each) for each in heads])


def noise_suppressor(x):
    """DTLN without its Fourier transforms: LSTMs mask the frames, and then a learned encoding of them."""

    def mask(x):
        hidden = layers.LSTM(16, return_sequences=True)(layers.LSTM(16, return_sequences=True)(x))
        return layers.Dense(x.shape[2], activation="sigmoid")(hidden)

    encoded = layers.Conv1D(24, 1, use_bias=False)(x * mask(x))
    masked = encoded * mask(layers.LayerNormalization(epsilon=1e-7)(encoded))
    return layers.Conv1D(x.shape[2], 1, padding="causal", use_bias=False)(masked)


def resnet8(x):
    """The image classifier of MLPerf Tiny."""
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same")(x)))
    for width, stride in ((8, 1), (16, 2), (32, 2)):
        hidden = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(width, 3, stride, "same")(x)))
        hidden = layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(hidden))
        x = layers.ReLU()(hidden + (layers.Conv2D(width, 1, stride)(x) if stride > 1 else x))
    x = layers.Flatten()(layers.AveragePooling2D(x.shape[1:3])(x))
    return layers.Dense(10, activation="softmax")(x)


def ssd_mobilenet(x):
    """SSDLite without its decoding: MobileNetV2's blocks, an extra level, and separable heads on each level."""

    def depthwise(x, stride=1):
        x = layers.DepthwiseConv2D(3, stride, "same", use_bias=False)(x)
        return layers.ReLU(6)(layers.BatchNormalization()(x))

    x = conv_block(x, 8, 3, strides=2)
    levels = []
    for n, (width, stride) in enumerate(((8, 2), (16, 2), (16, 1), (24, 2)), start=1):
        x = _inverted_res_block(x, expansion=3, stride=stride, alpha=1, filters=width, block_id=n)
        levels.append(x)
    levels = [*levels[2:], conv_block(depthwise(conv_block(x, 16), 2), 32)]

    def head(width):
        maps = [layers.Conv2D(3 * width, 1)(depthwise(level)) for level in levels]
        return layers.Concatenate(axis=1)([layers.Reshape((-1, width))(each) for each in maps])

    return layers.Concatenate()([head(4), layers.Activation("sigmoid")(head(5))])


def selfie_segmenter(x):
    """MediaPipe's: MobileNetV3's blocks, and a decoder that weighs each skipped map by attention to its channels."""

    def normed(x, activation=None):
        return layers.Activation(activation)(layers.BatchNormalization()(x))

    def gate(x, hidden):
        pooled = layers.Conv2D(hidden, 1, activation="relu")(layers.AveragePooling2D(x.shape[1:3])(x))
        return layers.Conv2D(x.shape[3], 1, activation="sigmoid")(pooled)

    x = normed(layers.Conv2D(16, 3, 2, "same", use_bias=False)(x), "hard_swish")
    skipped = []
    for width, size, activation in ((16, 3, "relu"), (24, 5, "hard_swish")):
        skipped.append(x)
        x = normed(layers.Conv2D(2 * width, 1, use_bias=False)(x), activation)
        x = normed(layers.DepthwiseConv2D(size, 2, "same", use_bias=False)(x), activation)
        x = normed(layers.Conv2D(width, 1, use_bias=False)(x * gate(x, 8)))
    for skip in reversed(skipped):
        x = layers.Conv2D(16, 1)(layers.UpSampling2D(interpolation="bilinear")(x))
        x = conv_block(x + skip * gate(x + skip, 16), 16)
        x = x + normed(layers.DepthwiseConv2D(3, padding="same", use_bias=False)(x), "relu")
    return layers.Conv2DTranspose(1, 2, 2, activation="sigmoid")(x)


def midas(x):
    """MiDaS small, which estimates depth: a mobile encoder, and RefineNet's fusion of its levels."""

    def refine(x):
        hidden = layers.Conv2D(x.shape[3], 3, padding="same", activation="relu")(layers.ReLU()(x))
        return x + layers.Conv2D(x.shape[3], 3, padding="same")(hidden)

    def grow(x, width):
        return layers.Conv2D(width, 1)(layers.UpSampling2D(interpolation="bilinear")(refine(x)))

    x = conv_block(layers.Rescaling(1 / 127.5, -1)(x), 8, 3, strides=2)
    levels = []
    for n, width in enumerate((16, 24), start=1):
        x = _inverted_res_block(x, expansion=3, stride=2, alpha=1, filters=width, block_id=n)
        levels.append(layers.Conv2D(8 * n, 3, padding="same", use_bias=False)(x))
    fine, coarse = levels
    x = layers.Conv2D(4, 3, padding="same")(grow(grow(coarse, 8) + refine(fine), 8))
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(layers.UpSampling2D(interpolation="bilinear")(x))
    return layers.Conv2D(1, 1, activation="relu")(x)


def zero_dce(x):
    """Zero-DCE, as in Keras's examples. It brightens an image by curves that it predicts for each pixel."""
    image = x = layers.Rescaling(1 / 255)(x)
    skipped = []
    for _ in range(4):
        x = layers.Conv2D(16, 3, padding="same", activation="relu")(x)
        skipped.append(x)
    skipped.pop()
    for width, activation in ((16, "relu"), (16, "relu"), (8 * 3, "tanh")):
        x = layers.Conv2D(width, 3, padding="same", activation=activation)(layers.Concatenate()([x, skipped.pop()]))
    for curve in ops.split(x, 8, axis=-1):
        image = image + curve * (ops.square(image) - image)
    return image


def mnist(x):
    """The classifier of digits in Keras's examples."""
    for width in (16, 32):
        x = layers.MaxPooling2D()(layers.Conv2D(width, 3, activation="relu")(x))
    return layers.Dense(10, activation="softmax")(layers.Dropout(0.5)(layers.Flatten()(x)))


def yamnet(x):
    """YAMNet, which classifies sounds by their spectrogram. Its batch norms have no scale."""
    x = conv_block(x, 8, 3, strides=2, scale=False)
    for width, stride in ((16, 1), (24, 2), (24, 1)):
        x = layers.DepthwiseConv2D(3, stride, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(scale=False, epsilon=1e-4)(x))
        x = layers.Conv2D(width, 1, use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(scale=False, epsilon=1e-4)(x))
    return layers.Dense(10, activation="sigmoid")(layers.GlobalAveragePooling2D()(x))


def face_mesh(x):
    """MediaPipe's landmarks of a face: separable residual blocks with PReLU."""
    x = layers.PReLU(shared_axes=(1, 2))(layers.Conv2D(8, 3, strides=2, padding="same")(x))
    for width, stride in ((8, 1), (16, 2), (16, 1), (32, 2)):
        hidden = layers.Conv2D(width, 1)(layers.DepthwiseConv2D(3, stride, padding="same")(x))
        if stride == 2:
            x = ops.pad(layers.MaxPooling2D()(x), ((0, 0), (0, 0), (0, 0), (0, width - x.shape[3])))
        x = layers.PReLU(shared_axes=(1, 2))(x + hidden)
    return layers.Reshape((12, 3))(layers.Conv2D(36, 4)(x))


def fast_scnn(x):
    """Fast-SCNN, a segmenter: quick downsampling, bottlenecks with pyramid pooling, and a fusion of the two."""

    def separable(x, width, **arguments):
        x = layers.SeparableConv2D(width, 3, padding="same", use_bias=False, **arguments)(x)
        return layers.ReLU()(layers.BatchNormalization()(x))

    fine = separable(conv_block(x, 8, 3, strides=2), 16, strides=2)
    x = _inverted_res_block(fine, expansion=3, stride=2, alpha=1, filters=16, block_id=1)
    x = _inverted_res_block(x, expansion=3, stride=1, alpha=1, filters=16, block_id=2)
    pyramid = [x]
    for size in (2, 4):
        pooled = conv_block(layers.AveragePooling2D(size)(x), 8)
        pyramid.append(layers.UpSampling2D(size, interpolation="bilinear")(pooled))
    coarse = separable(layers.UpSampling2D(interpolation="bilinear")(layers.Concatenate()(pyramid)), 24)
    x = layers.ReLU()(sum(layers.BatchNormalization()(layers.Conv2D(24, 1)(each)) for each in (fine, coarse)))
    return layers.UpSampling2D(4, interpolation="bilinear")(layers.Conv2D(9, 1)(separable(x, 24)))


def pixel_shuffle(x, factor):
    _, height, width, channels = x.shape
    x = layers.Reshape((height, width, factor, factor, channels // factor**2))(x)
    return layers.Reshape((height * factor, width * factor, -1))(layers.Permute((1, 3, 2, 4, 5))(x))


def espcn(x):
    """ESPCN, which enlarges the luminance of an image."""
    for width, size in ((16, 5), (16, 3), (8, 3)):
        x = layers.Conv2D(width, size, padding="same", activation="relu")(x)
    return pixel_shuffle(layers.Conv2D(9, 3, padding="same")(x), 3)


def deep_and_cross(x):
    """The deep and cross network, which ranks by tabular features."""
    cross = deep = x
    for _ in range(2):
        cross = x * layers.Dense(x.shape[1])(cross) + cross
        deep = layers.ReLU()(layers.BatchNormalization()(layers.Dense(32)(deep)))
    merged = layers.Concatenate()([layers.BatchNormalization()(cross), deep])
    return layers.Dense(7, activation="softmax")(merged)


class PositionEmbedding(layers.Layer):
    """Adds a learned vector to each position."""

    def build(self, shape):
        self.table = layers.Embedding(shape[1], shape[2])
        self.table.build()

    def call(self, x):
        return x + self.table(ops.arange(x.shape[1])[None])


def vision_transformer(x):
    """The vision transformer in Keras's examples, with the norm before each layer and a flattened head."""
    x = layers.Reshape((16, 32))(layers.Conv2D(32, 8, strides=8)(x))
    x = PositionEmbedding()(x)
    for _ in range(2):
        normed = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.MultiHeadAttention(num_heads=2, key_dim=32)(normed, normed)
        hidden = layers.Dense(64, activation="gelu")(layers.LayerNormalization(epsilon=1e-6)(x))
        x = x + layers.Dense(32, activation="gelu")(hidden)
    x = layers.Flatten()(layers.LayerNormalization(epsilon=1e-6)(x))
    return layers.Dense(10)(layers.Dense(24, activation="gelu")(x))


def captcha_reader(x):
    """The reader of captchas in Keras's examples: convolutions, and bidirectional LSTMs along the width."""
    for width in (8, 16):
        x = layers.MaxPooling2D()(layers.Conv2D(width, 3, padding="same", activation="relu")(x))
    x = layers.Dense(16, activation="relu")(layers.Reshape((x.shape[1], -1))(x))
    for width in (16, 8):
        x = layers.Bidirectional(layers.LSTM(width, return_sequences=True))(x)
    return layers.Dense(20, activation="softmax")(x)


def edsr(x):
    """EDSR, which enlarges an image. Each residual is scaled down."""
    start = x = layers.Conv2D(16, 3, padding="same")(layers.Rescaling(1 / 255)(x))
    for _ in range(3):
        hidden = layers.Conv2D(16, 3, padding="same", activation="relu")(x)
        x = x + 0.1 * layers.Conv2D(16, 3, padding="same")(hidden)
    x = start + layers.Conv2D(16, 3, padding="same")(x)
    x = pixel_shuffle(layers.Conv2D(32, 3, padding="same")(x), 2)
    return layers.Rescaling(255)(layers.Conv2D(3, 3, padding="same")(x))


def pose_classifier(x):
    """The classifier of poses that follows MoveNet. It centres and scales the landmarks first."""
    points = x[:, :, :2]
    points = points - (points[:, 11:12] + points[:, 12:13]) * 0.5
    points = points / ops.max(ops.norm(points, axis=2, keepdims=True), axis=1, keepdims=True)
    x = layers.Flatten()(points)
    for width in (32, 16):
        x = layers.Dropout(0.5)(layers.Dense(width, activation="relu6")(x))
    return layers.Dense(5, activation="softmax")(x)


def time_series_fcn(x):
    """The fully convolutional classifier of time series, as used on the readings of sensors."""
    for _ in range(3):
        x = layers.ReLU()(layers.BatchNormalization()(layers.Conv1D(16, 3, padding="same")(x)))
    return layers.Dense(6, activation="softmax")(layers.GlobalAveragePooling1D()(x))
