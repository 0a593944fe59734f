// A thread moves kWidth features of one head's key and value into its token's slot. Bound by two dependent loads.
#pragma once

KILN_KERNEL(cache_write) {
    beginKernel();
    Pack<Index, 3> const at = unflatten(globalThread(), a.threads());
    if (at[0] >= a.threads()[0]) {
        return;
    }
    Index const feature = at[2] * kWidth;
    auto const key = convertPack<float>(a.keys().load<kWidth>(at[0], at[1], feature));
    auto const value = convertPack<float>(a.values().load<kWidth>(at[0], at[1], feature));
    int const slot = a.slots().get(at[0]);
    Index const page = slot / int(kPageTokens);
    if (page >= a.cachePages()) {
        raiseFault(a.fault());
    } else if (slot >= 0) {
        a.cache().store(key, page, 0, at[1], slot % int(kPageTokens), feature);
        a.cache().store(value, page, 1, at[1], slot % int(kPageTokens), feature);
    }
}
