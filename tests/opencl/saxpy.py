"""A PyOpenCL script for the tests of `cmdsim record`."""

import numpy as np
import pyopencl as cl
import pyopencl.array as arrays

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
x = arrays.to_device(queue, np.arange(1 << 20, dtype=np.float32))
y = arrays.zeros_like(x)
for _ in range(30):
    y = 0.5 * x + y
print(arrays.max(y).get(), y.get()[7])
