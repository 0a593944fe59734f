// The operators that ONNX Runtime's optimiser and quantiser write.
#include "parsers/onnx/attention.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>

namespace kiln::parsers::onnx {

namespace {

constexpr double kDefaultEpsilon = 1e-12;

void refuseFlags(Call const& call, std::initializer_list<char const*> names) {
    for (char const* name : names) {
        if (call.flag(name)) {
            unsupported("attribute '", name, "' is set, which is not supported");
        }
    }
}

/// A mask is a length for each sequence, those followed by their starts, or a flag for each key or each score.
Term visibleKeys(Call const& call, Value mask, Attending const& parts) {
    if (mask.rank() == 2 || mask.rank() == 3) {
        return unsqueeze(call, mask, mask.rank() == 2 ? Ints{1, 2} : Ints{1}) > 0;
    }
    if (mask.rank() != 1) {
        unsupported("a mask of shape ", mask.shape(), " is not supported");
    }
    Dim const batch = parts.queries.dim(0);
    Term const key = Term(positions(call, parts.keys.dim(1))).as(mask.type());
    bool const hasStarts = mask.dim(0) != batch && mask.dim(0) == batch * 2;
    Value const bounds = ops::reshape(call, mask, {hasStarts ? 2 : 1, batch, 1, 1, 1});
    Term const beforeEnd = key < pick(call, bounds, 0, 0);
    return hasStarts ? beforeEnd & (key >= pick(call, bounds, 0, 1)) : beforeEnd;
}

Value attendWithMasks(Call const& call, Attending parts, Value mask, Value bias) {
    if (mask) {
        parts.addBias(where(visibleKeys(call, mask, parts), 0, call.real("mask_filter_value", -10000)));
    }
    if (bias) {
        parts.addBias(bias);
    }
    if (call.flag("unidirectional")) {
        parts.hideFuture(call, parts.keys.dim(1) - parts.queries.dim(1));
    }
    return fromHeads(call, parts.attend(call), 3);
}

/// `projected` has the queries, keys and values side by side.
Values attendToProjection(Call const& call, Value projected, Value mask, Value past, Value bias) {
    refuseFlags(call, {"do_rotary", "past_present_share_buffer"});
    Ints const widths = call.integers("qkv_hidden_sizes");
    Values heads = widths.size() == 3 ? split(call, projected, 2, toShape(widths)) : splitEvenly(call, projected, 2, 3);
    for (int64_t index = 0; index < 3; ++index) {
        heads[index] = afterPast(call, past && index > 0 ? pick(call, past, 0, index - 1) : Value(),
                                 toHeads(call, heads[index], "num_heads"));
    }
    Values outputs{attendWithMasks(call, {heads[0], heads[1], heads[2]}, mask, bias)};
    if (call.wants(1)) {
        outputs.push_back(stack(call, {fromHeads(call, heads[1], 4), fromHeads(call, heads[2], 4)}, 0));
    }
    return outputs;
}

Values attention(Call const& call) {
    Value const projected = call.emit(plus(matrixProduct(call, call[0], call[1]), call.optional(2)));
    return attendToProjection(call, projected, call.optional(3), call.optional(4), call.optional(5));
}

/// The queries, keys and values. Those that are packed, as [batch, position, head, 3 or 2, width], are taken apart.
Values unpackedInputs(Call const& call) {
    Values inputs;
    for (size_t index = 0; inputs.size() < 3; ++index) {
        Value const input = call[index];
        if (input.rank() != 5) {
            inputs.push_back(input);
            continue;
        }
        for (Value const part : splitEvenly(call, input, 3, 3 - std::ssize(inputs))) {
            inputs.push_back(mergeAxes(call, part, 2));
        }
    }
    return inputs;
}

Values multiHeadAttention(Call const& call) {
    refuseInputsFrom(call, 8);
    Values const inputs = unpackedInputs(call);
    Values heads;
    Dim biasStart = 0;
    for (size_t index = 0; index < 3; ++index) {
        Value input = inputs[index];
        // Keys and values that come as heads have their bias already.
        if (call.hasInput(3) && input.rank() == 3) {
            input = call.emit(input + ops::slice(call, call[3], 0, biasStart, input.dim(2)));
            biasStart = biasStart + input.dim(2);
        }
        heads.push_back(
            afterPast(call, index > 0 ? call.optional(index + 5) : Value(), toHeads(call, input, "num_heads")));
    }
    if (call.flag("unidirectional")) {
        // Otherwise nothing defines where the queries stand among the keys, and ONNX Runtime's mask is no triangle.
        Dim const queries = heads[0].dim(1);
        Dim const newKeys = heads[1].dim(1) - (call.hasInput(6) ? call[6].dim(2) : 0);
        call.require(maxOf(isAtMost(queries, 1), isEqual(queries, newKeys)),
                     "unidirectional attention needs one query, or one for each new key; give earlier keys as "
                     "'past_key', or a mask in place of 'unidirectional'");
    }
    return {attendWithMasks(call, {heads[0], heads[1], heads[2]}, call.optional(4), call.optional(5)),
            fromHeads(call, heads[1], 4), fromHeads(call, heads[2], 4)};
}

Value rotaryEmbedding(Call const& call) {
    refuseFlags(call, {"is_packed_batching"});
    if (call.real("scale", 1) != 1) {
        unsupported("attribute 'scale' is not 1");
    }
    Value const input = call[0];
    Dim const width = call[2].dim(-1) * 2;
    Value const heads =
        input.rank() == 3 && call.integer("num_heads", 0) == 0
            ? ops::reshape(call, input, {input.dim(0), input.dim(1), floorDiv(input.dim(2), width), width})
            : toHeads(call, input, "num_heads");
    // A single position is that of the first element.
    Value const where = call[1].rank() < 2 ? call.emit(call[1] + positions(call, heads.dim(1))) : call[1];
    return fromHeads(
        call,
        rotate(call, heads, ops::checkedGather(call, call[2], where, 0), ops::checkedGather(call, call[3], where, 0)),
        input.rank());
}

Values embedLayerNormalization(Call const& call) {
    Value const words = call[0];
    requireRank(words, 2, "the input");
    call.require(call.hasInput(8) ? 1 : isAtMost(words.dim(1), call[3].dim(0)),
                 text("a sequence may have at most ", call[3].dim(0), " positions"));
    Value const places = call.hasInput(8) ? call[8] : positions(call, words.dim(1));
    Value const sum =
        call.emit(plus(ops::checkedGather(call, call[2], words, 0) + ops::checkedGather(call, call[3], places, 0),
                       call.hasInput(1) ? ops::checkedGather(call, call[4], call[1], 0) : Value()));
    Value const lengths = call.hasInput(7) ? reduceAxes(call, call[7], ops::Reduction::kSum, {1}, false)
                                           : filled(call, {words.dim(0)}, 0, Type::kInt32);
    return {layerNormalize(call, sum, -1, call.real("epsilon", kDefaultEpsilon), true, call[5], call.optional(6)),
            lengths, sum};
}

template <bool kCentered>
Values skipLayerNormalization(Call const& call) {
    if (call.wants(1) || call.wants(2)) {
        unsupported("its outputs for training are not supported");
    }
    Value const sum = call.emit(plus(call[0], call.optional(kCentered ? 4 : 3)) + call[1]);
    Value const bias = kCentered ? call.optional(3) : Value();
    return {
        layerNormalize(call, sum, -1, call.real("epsilon", kDefaultEpsilon), kCentered, call[2], bias), {}, {}, sum};
}

Term fusedMatMul(Call const& call) {
    auto const operand = [&](size_t index, char const* transposesBatch, char const* transposes) {
        Value const given = call[index];
        if (given.rank() < 2) {
            return given;
        }
        Value const matrices = call.flag(transposesBatch) ? moveAxis(call, given, 0, -2) : given;
        return call.flag(transposes) ? swapAxes(call, matrices, -2, -1) : matrices;
    };
    return scaled(matrixProduct(call, operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")),
                  call.real("alpha", 1));
}

Term toFloat(Value sums, Value leftScale, Value rightScale, Value bias) {
    return plus(Term(sums).as(rightScale.type()) * (leftScale * rightScale), bias);
}

Term dynamicQuantizeMatMul(Call const& call) {
    Values const left = quantizeDynamically(call, call[0]);
    return toFloat(integerProduct(call, left[0], left[2], call[1], call.optional(3)), left[1], call[2],
                   call.optional(4));
}

Term matMulIntegerToFloat(Call const& call) {
    return toFloat(integerProduct(call, call[0], call.optional(4), call[1], call.optional(5)), call[2], call[3],
                   call.optional(6));
}

Values quantizedAttention(Call const& call) {
    Value const sums = integerProduct(call, call[0], call.optional(6), call[1], call.optional(7));
    return attendToProjection(call, call.emit(toFloat(sums, call[3], call[4], call[2])), call.optional(5),
                              call.optional(8), {});
}

constexpr Rule kRules[] = {
    {"com.microsoft.Attention", attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional",
     "No rotation, shared buffer or mask of four axes"},
    {"com.microsoft.BiasGelu", [](Call const& c) { return apply(Opcode::kGelu, c[0] + c[1]); }},
    {"com.microsoft.DynamicQuantizeMatMul", dynamicQuantizeMatMul},
    {"com.microsoft.EmbedLayerNormalization", embedLayerNormalization, "epsilon mask_index_type"},
    {"com.microsoft.FastGelu", [](Call const& c) { return apply(Opcode::kGeluTanh, plus(c[0], c.optional(1))); }},
    {"com.microsoft.FusedMatMul", fusedMatMul, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", instruction<Opcode::kGelu>},
    {"com.microsoft.MatMulIntegerToFloat", matMulIntegerToFloat},
    {"com.microsoft.MultiHeadAttention", multiHeadAttention, "mask_filter_value num_heads scale unidirectional",
     "No shared buffer"},
    {"com.microsoft.QAttention", quantizedAttention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
     "No rotation, shared buffer or mask of four axes"},
    {"com.microsoft.QuickGelu", [](Call const& c) { return c[0] * sigmoid(scaled(c[0], c.real("alpha", 1.702))); },
     "alpha"},
    {"com.microsoft.RotaryEmbedding", rotaryEmbedding,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", "No packed batch or scale"},
    {"com.microsoft.SkipLayerNormalization", skipLayerNormalization<true>, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skipLayerNormalization<false>, "epsilon"},
};

} // namespace

Rules microsoftRules() { return kRules; }

} // namespace kiln::parsers::onnx
