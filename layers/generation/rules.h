// The checks that this family's shape rules share.
#pragma once

#include "layers/common/rules.h"

#include <kiln/ops/linear.h>

namespace kiln::layers {

/// The types that lose nothing in FP32 arithmetic, but for float8.
inline void expectNarrowFloat(Value value, char const* role) {
    if (value.type() != Type::kFloat32 && value.type() != Type::kFloat16 && value.type() != Type::kBFloat16) {
        fail(role, " must be float32, float16 or bfloat16, but '", value.name(), "' is ", value.type());
    }
}

inline void requireList(Inference result, Value list, Type type, Dim length, char const* role) {
    expectType(list, type, role);
    expectRank(list, 1, role);
    result.require(isEqual(list.dim(0), length), role, " must have the length ", length, ", not ", list.dim(0));
}

void expectCache(Value cache);
/// `table` has the cosines or the sines for heads of so many features.
void requireAngles(Inference result, Value table, Dim tokens, Dim features);
/// Gives the shape of the product.
Shape requireProduct(Inference result, ops::Linear const& linear, Value input, Value weights);

} // namespace kiln::layers
