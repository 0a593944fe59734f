// A pointwise program with a condition on its data. A thread gives one element. Bound by memory, or by the division
// that it most often guards.
#pragma once

KILN_KERNEL(checked_pointwise) {
    beginKernel();
    if (Index const flat = globalThread(); flat < a.count()) {
        bool const holds = !kChecked || a.condition<1>(flat)()[0];
        a.y().store(a.program<1>(flat)(), flat);
        if (!holds) {
            raiseFault(a.fault());
        }
    }
}
