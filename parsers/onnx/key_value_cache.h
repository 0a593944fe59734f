// How the past of GroupQueryAttention becomes its present. Both are [batch, head, row, width].
#pragma once

#include "parsers/common/rules.h"

namespace kiln::parsers::onnx {

struct NewTokens {
    /// Both [batch, position, head, width].
    Value keys;
    Value values;
    /// Both int64 [batch, 1, 1, 1]: the position of the first, and the one after the last that is no padding.
    Value starts;
    Value ends;
    /// The length of the longest sequence, or more.
    Dim total;
};

struct Cache {
    Value presentKeys;
    Value presentValues;
    /// The rows that attention may need, and where the new tokens lie among them. Hidden values are finite.
    Value seenKeys;
    Value seenValues;
    Value starts;
    Value ends;
};

/// The present is as long as the past or the total, whichever is more, and has zeros after each sequence. But where the
/// program gives a past with room and its present one address, the new rows are written in place, and what follows the
/// sequences may stay. The past may be null.
Cache extendCache(Call const& call, Value pastKeys, Value pastValues, NewTokens const& tokens);

/// For a cache that holds a sliding window. When it is full, it drops all rows outside the next token's window.
Cache slideCache(Call const& call, Value pastKeys, Value pastValues, NewTokens const& tokens);

} // namespace kiln::parsers::onnx
