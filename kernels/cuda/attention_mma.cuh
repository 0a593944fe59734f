// Attention's two products on the tensor cores of sm_80 and newer, a warp at a time. Queries and weights are
// operands in registers; keys and values come through ldmatrix, whose bandwidth bounds the speed.
#pragma once

#include "attention_tile.cuh"

struct MmaProducts {
    static constexpr int kTeamQueries = 16;

    Operand16 queries[kHeadColumns / 16];

    __device__ static void publishCopies() {}

    __device__ void takeQueries(QueryTile tile) {
#pragma unroll
        for (int step = 0; step < kHeadColumns / 16; ++step) {
            loadMatrices(queries[step], tile.at(lane() % 16, step * 2 + lane() / 16));
        }
    }

    template <int kKeys>
    __device__ void score(KeyTile keys, Fragment<kKeys>& scores) const {
#pragma unroll
        for (int step = 0; step < kHeadColumns / 16; ++step) {
#pragma unroll
            for (int sixteen = 0; sixteen < kKeys / 16; ++sixteen) {
                Operand16 key;
                loadMatrices(key, keys.from(sixteen * 16).at(lane() % 8 + lane() / 16 * 8, step * 2 + lane() / 8 % 2));
                multiplyAdd<Element>(scores[sixteen * 2], queries[step], key[0], key[1]);
                multiplyAdd<Element>(scores[sixteen * 2 + 1], queries[step], key[2], key[3]);
            }
        }
    }

    template <int kKeys>
    __device__ void accumulate(Fragment<kKeys> const& weights, ValueTile values, Fragment<kValueColumns>& sums) const {
        Operand16 narrowed[kKeys / 16];
        narrow<kKeys>(weights, narrowed);
#pragma unroll
        for (int step = 0; step < kKeys / 16; ++step) {
#pragma unroll
            for (int sixteen = 0; sixteen < kValueColumns / 16; ++sixteen) {
                Operand16 value;
                loadTransposed(value, values.from(step * 16).at(lane() % 16, sixteen * 2 + lane() / 16));
                multiplyAdd<Element>(sums[sixteen * 2], narrowed[step], value[0], value[1]);
                multiplyAdd<Element>(sums[sixteen * 2 + 1], narrowed[step], value[2], value[3]);
            }
        }
    }
};
