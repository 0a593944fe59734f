// One thread writes the few elements, which are kernel arguments so that a graph can record them.
#pragma once

KILN_KERNEL(literal) {
    beginKernel();
#pragma unroll
    for (int index = 0; index < kCount; ++index) {
        a.y().set(a.elements()[index], index);
    }
}
