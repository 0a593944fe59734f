// Lays FP8 values out for attention_pipelined.cuh, since tensor cores cannot transpose bytes.
//
// Each group of heads becomes panels of kPanelKeys keys, with a swizzled() row for each column, as shared memory will
// hold them. Within each 16, the keys are in the order in which a warp's scores lie in its lanes: 0 1 8 9, 2 3 10 11,
// and so on. A thread moves 4 columns of 16 keys, and two neighbours fill a sector. It is bound by memory.
#pragma once

#include "tensor_core.cuh"

KILN_KERNEL(attention_float8) {
    auto const packed = a.packedValues();
    Pack<Index, 5> const dims{{packed.dims[0], packed.dims[1], packed.dims[2] * (kPanelKeys / 32), kValueSize / 4, 2}};
    auto const at = unflatten(globalThread(), dims);
    beginKernel();
    if (at[0] >= dims[0]) {
        return;
    }
    Index const firstKey = at[2] * 32 + at[4] * 16;
    int const firstColumn = at[3] * 4;
    Pack<Float8, 4> rows[16];
#pragma unroll
    for (int key = 0; key < 16; ++key) {
        rows[key] =
            firstKey + key < a.keys() ? a.v().load<4>(at[0], firstKey + key, at[1], firstColumn) : Pack<Float8, 4>{};
    }
    Float8* const panel = packed.address({{at[0], at[1], firstKey / kPanelKeys, 0}});
#pragma unroll
    for (int column = 0; column < 4; ++column) {
        Pack<Float8, 16> chunk;
#pragma unroll
        for (int place = 0; place < 16; ++place) {
            chunk[place] = rows[place / 4 * 2 + place / 2 % 2 * 8 + place % 2][column];
        }
        storePack(panel + swizzled<kPanelKeys>(firstColumn + column, firstKey % kPanelKeys / 16), chunk);
    }
}
