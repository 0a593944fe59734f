// A block writes the boxes that nms_select.cuh kept for one class of one image, from that list's start on.
#pragma once

KILN_KERNEL(nms_write) {
    beginKernel();
    Index const list = blockIdx.x;
    Index const start = a.counts().get(list);
    for (Index row = start + threadIdx.x; row < a.counts().get(list + 1); row += kThreads) {
        a.y().set(list / a.classes(), {{row, 0}});
        a.y().set(list % a.classes(), {{row, 1}});
        a.y().set(a.kept().get(list, row - start), {{row, 2}});
    }
}
