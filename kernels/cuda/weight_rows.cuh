// The rows of a linear node's weights, as kiln/sdk/weight_rows.h lays them out. kBits is 0 for plain numbers.
#pragma once

struct Levels {
    float scale;
    float zero;
};

__device__ inline UInt8 const* weightRow(Arguments const& a, int column, int matrix = 0) {
    void const* const start = matrix == 0 ? a.weights().data : a.lastWeights().data;
    return static_cast<UInt8 const*>(start) + Int64(min(column, int(kColumns) - 1)) * kRowBytes;
}

__device__ inline Levels levelsAt(UInt8 const* row, int position) {
    if constexpr (kBits == 0) {
        return {1, 0};
    } else {
        int const group = kGroup == kDepth ? 0 : position / int(kGroup);
        return {reinterpret_cast<float const*>(row + kScalesOffset)[group], float(row[kZerosOffset + group])};
    }
}
