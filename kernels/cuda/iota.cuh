// A thread writes its own number. Bound by memory.
#pragma once

KILN_KERNEL(iota) {
    beginKernel();
    if (globalThread() < a.count()) {
        a.y().set(globalThread(), globalThread());
    }
}
