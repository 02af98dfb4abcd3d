"""More workloads for `race.py --workloads`: odd sizes, other types, other layouts and other axes."""

WORKLOADS = {}


def workload(*types):
    def register(fn):
        WORKLOADS[fn.__name__] = (fn, types)
        return fn

    return register


@workload("u8[1079,1919,3]", "f32[3]", "f32[3]")
def image_to_planes(xp, image, mean, scale):
    return xp.permute_dims((xp.astype(image, xp.float32) / 255.0 - mean) * scale, (2, 0, 1))


@workload("f32[997,1013,3]", "f32[3]")
def weighted_channels(xp, image, weights):
    return xp.sum(image * weights, axis=-1)


@workload("f32[509,3001]")
def column_softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=0, keepdims=True))
    return e / xp.sum(e, axis=0, keepdims=True)


@workload("f32[200003,5]")
def narrow_softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


@workload("f32[33,61,29,31]")
def batch_statistics(xp, x):
    d = x - xp.mean(x, axis=(0, 2, 3), keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=(0, 2, 3), keepdims=True) + 1e-5)


@workload("f32[1501,1499]")
def laplacian(xp, x):
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4.0 * x[1:-1, 1:-1]


@workload("f16[777,3062]")
def swiglu_half(xp, x):
    gate, value = xp.astype(x[:, :1531], xp.float32), xp.astype(x[:, 1531:], xp.float32)
    return xp.astype(gate / (1.0 + xp.exp(-gate)) * value, xp.float16)


@workload("f32[500009,2]", "f32[500009,2]")
def complex_product(xp, a, b):
    p, q, r, s = a[:, :1], a[:, 1:], b[:, :1], b[:, 1:]
    return xp.concat((p * r - q * s, p * s + q * r), axis=-1)


@workload("f32[67,129,251]")
def rotate_axes(xp, x):
    return xp.permute_dims(x, (2, 0, 1)) * 2.0


@workload("f32[1500007]", "f32[1500007]")
def squared_error(xp, a, b):
    return xp.mean((a - b) * (a - b), axis=0, keepdims=True)


@workload("f32[700001,3]")
def centroid(xp, points):
    return xp.mean(points, axis=0)


@workload("f32[31,16,110,110]")
def pool_by_reshape(xp, x):
    return xp.max(xp.reshape(x, (31, 16, 55, 2, 55, 2)), axis=(3, 5))
