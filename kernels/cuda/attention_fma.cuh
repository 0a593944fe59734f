// Attention's two products in true FP32. Each lane computes its own part of a Fragment from shared memory, whose
// bandwidth bounds the speed: a load feeds four to eight multiply-adds.
#pragma once

#include "attention_tile.cuh"

struct FmaProducts {
    static constexpr int kTeamQueries = 16;

    QueryTile queries;

    __device__ static void publishCopies() {}
    __device__ void takeQueries(QueryTile tile) { queries = tile; }

    template <int kKeys>
    __device__ void score(KeyTile keys, Fragment<kKeys>& scores) const {
#pragma unroll 2
        for (int chunk = 0; chunk < KeyTile::kChunks; ++chunk) {
            float4 const query[2] = {*reinterpret_cast<float4*>(queries.at(lane() / 4, chunk)),
                                     *reinterpret_cast<float4*>(queries.at(lane() / 4 + 8, chunk))};
#pragma unroll
            for (int eight = 0; eight < kKeys / 8; ++eight) {
#pragma unroll
                for (int slot = 0; slot < 4; ++slot) {
                    float4 const k = *reinterpret_cast<float4*>(keys.at(eight * 8 + lane() % 4 * 2 + slot % 2, chunk));
                    float4 const q = query[slot / 2];
                    float& sum = scores[eight][slot];
                    sum = fmaf(q.w, k.w, fmaf(q.z, k.z, fmaf(q.y, k.y, fmaf(q.x, k.x, sum))));
                }
            }
        }
    }

    template <int kKeys>
    __device__ void accumulate(Fragment<kKeys> const& weights, ValueTile values, Fragment<kValueColumns>& sums) const {
#pragma unroll 1
        for (int owner = 0; owner < 4; ++owner) {
#pragma unroll
            for (int held = 0; held < kKeys / 4; ++held) {
                float const upper = __shfl_sync(kWholeWarp, weights[held / 2][held % 2], owner, 4);
                float const lower = __shfl_sync(kWholeWarp, weights[held / 2][held % 2 + 2], owner, 4);
                int const key = held / 2 * 8 + owner * 2 + held % 2;
#pragma unroll
                for (int eight = 0; eight < kValueColumns / 8; ++eight) {
                    float2 const value =
                        reinterpret_cast<float2*>(values.at(key, eight * 2 + lane() % 4 / 2))[lane() % 2];
                    sums[eight][0] = fmaf(upper, value.x, sums[eight][0]);
                    sums[eight][1] = fmaf(upper, value.y, sums[eight][1]);
                    sums[eight][2] = fmaf(lower, value.x, sums[eight][2]);
                    sums[eight][3] = fmaf(lower, value.y, sums[eight][3]);
                }
            }
        }
    }
};
