// Attention's two products of FP32 operands on tensor cores, a warp at a time: as corrected.cuh describes, or without
// kCorrects in TF32. Bound by the instructions that round and split the keys and values.
#pragma once

#include "attention_tile.cuh"
#include "corrected.cuh"

struct FloatProducts {
    static constexpr int kTeamQueries = 16;

    QueryTile queries;

    /// Four registers of an operand. On the right they are two pieces of 8 columns.
    template <Side kSide>
    struct Factor {
        Operand16 rounded;
        Operand16 corrections;

        __device__ void split() { splitOperand<kSide>(rounded, corrections); }
    };

    __device__ static void publishCopies() {}
    __device__ void takeQueries(QueryTile tile) { queries = tile; }

    __device__ static void multiply(float (*sums)[4], Factor<Side::kLeft> const& left, Factor<Side::kRight> right) {
        right.split();
#pragma unroll
        for (int piece = 0; piece < 2; ++piece) {
            unsigned const* const rounded = right.rounded + 2 * piece;
            if constexpr (kCorrects) {
                addCorrected(sums[piece], left.rounded, left.corrections, rounded, right.corrections + 2 * piece);
            } else {
                multiplyAdd<Float32>(sums[piece], left.rounded, rounded[0], rounded[1]);
            }
        }
    }

    template <int kKeys>
    __device__ void score(KeyTile keys, Fragment<kKeys>& scores) const {
#pragma unroll
        for (int step = 0; step < kHeadColumns / 8; ++step) {
            Factor<Side::kLeft> query;
            loadMatrices(query.rounded, queries.at(lane() % 16, step * 2 + lane() / 16));
            query.split();
#pragma unroll
            for (int sixteen = 0; sixteen < kKeys / 16; ++sixteen) {
                Factor<Side::kRight> key;
                loadMatrices(key.rounded,
                             keys.from(sixteen * 16).at(lane() % 8 + lane() / 16 * 8, step * 2 + lane() / 8 % 2));
                multiply(scores + sixteen * 2, query, key);
            }
        }
    }

    /// A lane holds the weights of two neighbouring keys, which tensor cores expect 4 apart. So do its values lie.
    template <int kKeys>
    __device__ void accumulate(Fragment<kKeys> const& weights, ValueTile values, Fragment<kValueColumns>& sums) const {
#pragma unroll
        for (int eight = 0; eight < kKeys / 8; ++eight) {
            Factor<Side::kLeft> weight;
#pragma unroll
            for (int index = 0; index < 4; ++index) {
                weight.rounded[index] = __float_as_uint(weights[eight][index % 2 * 2 + index / 2]);
            }
            weight.split();
#pragma unroll
            for (int sixteen = 0; sixteen < kValueColumns / 16; ++sixteen) {
                Factor<Side::kRight> value;
#pragma unroll
                for (int index = 0; index < 4; ++index) {
                    char const* const chunk = values.from(eight * 8).at(lane() % 4 * 2 + index % 2,
                                                                        sixteen * 4 + index / 2 * 2 + lane() / 16);
                    value.rounded[index] = reinterpret_cast<unsigned const*>(chunk)[lane() / 4 % 4];
                }
                multiply(sums + sixteen * 2, weight, value);
            }
        }
    }
};
