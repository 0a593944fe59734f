// A thread turns kWidth features of a head's first half with their partners in the second. Bound by memory.
#pragma once

KILN_KERNEL(rotary) {
    beginKernel();
    Pack<Index, 3> const at = unflatten(globalThread(), a.threads());
    if (at[0] >= a.threads()[0]) {
        return;
    }
    Index const feature = at[2] * kWidth;
    auto const first = convertPack<float>(a.x().load<kWidth>(at[0], at[1], feature));
    auto const second = convertPack<float>(a.x().load<kWidth>(at[0], at[1], feature + a.half()));
    auto const cosines = convertPack<float>(a.cosines().load<kWidth>(at[0], feature));
    auto const sines = convertPack<float>(a.sines().load<kWidth>(at[0], feature));
    Pack<float, kWidth> low;
    Pack<float, kWidth> high;
#pragma unroll
    for (int index = 0; index < kWidth; ++index) {
        low[index] = first[index] * cosines[index] - second[index] * sines[index];
        high[index] = second[index] * cosines[index] + first[index] * sines[index];
    }
    a.y().store(low, at[0], at[1], feature);
    a.y().store(high, at[0], at[1], feature + a.half());
}
