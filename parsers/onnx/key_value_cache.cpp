#include "parsers/onnx/key_value_cache.h"

#include <kiln/ops/generation.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/resume.h>

namespace kiln::parsers::onnx {
namespace {

/// Exports give the width a name, and what follows needs the number.
Value withWidthOf(Call const& call, Value past, Value heads) {
    call.require(isEqual(past.dim(3), heads.dim(3)),
                 text("the heads of the past, ", past.shape(), ", must have ", heads.dim(3), " features"));
    return ops::slice(call, past, 3, 0, heads.dim(3));
}

/// Writes the rows of a present through the op for paged caches. Each row is a page of one token and one head, whose
/// key is the first half of the row and whose value is the second.
class Rows {
public:
    Rows(Call const& call, NewTokens const& tokens, Dim pastLength)
        : mCall(call), mStarts(tokens.starts), mBatch(tokens.keys.dim(0)), mCount(tokens.keys.dim(1)),
          mHeads(tokens.keys.dim(2)), mWidth(tokens.keys.dim(3)), mTotal(tokens.total),
          mKept(minOf(pastLength, mTotal)), mLength(maxOf(pastLength, mTotal)) {
        if (toInt(mWidth) % 2 != 0) {
            unsupported("heads with an odd number of features are not supported");
        }
        call.require(isAtMost(mCount, mTotal), "the total length must count the new tokens");
        call.require(isLess(mBatch * mHeads * mLength, INT32_MAX), "the present must have fewer than 2^31 rows");
    }

    /// Each sequence's rows of `past`, and zeros after them. All of that is spared where the past is updated in place.
    Value resume(Value past, Value heads) const {
        if (!past) {
            return filled(mCall, {mBatch, mHeads, mLength, mWidth}, 0, heads.type());
        }
        Value const rows = ops::slice(mCall, withWidthOf(mCall, past, heads), 2, 0, mKept);
        Value const own = mCall.emit(where(positions(mCall, mKept, 2) < mStarts, rows, 0));
        Value const room = filled(mCall, {mBatch, mHeads, mLength - mKept, mWidth}, 0, past.type());
        Value const start = mCall.add(ops::Resume{}, {ops::concat(mCall, {own, room}, 2), past});
        // In another type, it could not be the program's own buffer.
        mCall.raw().setStorage(start.info(), start.type());
        return start;
    }

    /// The run fails for a sequence that has more than the past holds, or than the total says.
    Value withNew(Value cache, Value heads) const {
        Term const fits = (Term(mStarts) >= 0) & (Term(mStarts) <= scalarOf(mCall, minOf(mKept, mTotal - mCount)));
        Term const slots = where(fits, firstSlots() + mStarts + positions(mCall, mCount, 3), INT32_MAX);
        Value const rows = ops::reshape(mCall, heads, {mBatch * mCount * mHeads, 1, mWidth});
        return write(cache, ops::slice(mCall, rows, 2, 0, half()), ops::slice(mCall, rows, 2, half(), half()), slots);
    }

    /// A program's buffer may hold anything between a sequence's end and the total, and a hidden NaN would still
    /// spread.
    Value withZerosUpToTotal(Value cache) const {
        Dim const most = maxOf(mTotal - mCount, 0);
        Term const earlier = positions(mCall, most, 3);
        Term const slots = where(earlier >= mStarts, firstSlots() + earlier + scalarOf(mCall, mCount), -1);
        Value const row = mCall.evaluate(filled(mCall, {1, 1, half()}, 0, cache.type()));
        Value const zeros = ops::expand(mCall, row, {mBatch * most * mHeads, 1, half()});
        return write(cache, zeros, zeros, slots);
    }

private:
    Dim half() const { return floorDiv(mWidth, 2); }

    /// [batch, 1, head, 1].
    Term firstSlots() const {
        Value const heads = ops::reshape(mCall, ops::iota(mCall, mBatch * mHeads), {mBatch, 1, mHeads, 1});
        return Term(heads) * scalarOf(mCall, mLength);
    }

    /// `slots` is [batch, token, head, 1].
    Value write(Value cache, Value firstHalves, Value secondHalves, Term const& slots) const {
        Value const pages = ops::reshape(mCall, cache, {mBatch * mHeads * mLength, 2, 1, 1, half()});
        Value const list = ops::reshape(mCall, mCall.emit(slots.as(Type::kInt32)), {firstHalves.dim(0)});
        return ops::reshape(mCall, mCall.add(ops::CacheWrite{}, {pages, firstHalves, secondHalves, list}),
                            cache.shape());
    }

    Call const& mCall;
    Value mStarts;
    Dim mBatch;
    Dim mCount;
    Dim mHeads;
    Dim mWidth;
    Dim mTotal;
    /// The rows of the past that may count, and those of the present.
    Dim mKept;
    Dim mLength;
};

/// The rows of each head of `cache` at `places`, [batch, 1, row, 1]. The run fails for a sequence that `fits` denies.
Value rowsAt(Call const& call, Value cache, Term const& places, Term const& fits) {
    Value const table = mergeAxes(call, cache, 0, 3);
    Value const heads =
        ops::reshape(call, ops::iota(call, cache.dim(0) * cache.dim(1)), {cache.dim(0), cache.dim(1), 1, 1});
    Term const rows = Term(heads) * scalarOf(call, cache.dim(2)) + places;
    return ops::checkedGather(call, table,
                              squeeze(call, call.emit(where(fits, rows, scalarOf(call, table.dim(0)))), {3}), 0);
}

/// The past up to `starts`, then the new heads, then zeros: as many rows as both have.
Value appended(Call const& call, Value past, Value heads, Value starts) {
    Value const rows = swapAxes(call, heads, 1, 2);
    Value const zeros = filled(call, {rows.dim(0), rows.dim(1), 1, rows.dim(3)}, 0, rows.type());
    Value const all = ops::concat(call, {withWidthOf(call, past, heads), rows, zeros}, 2);
    Term const firstNew = scalarOf(call, past.dim(2));
    Term const places = positions(call, past.dim(2) + rows.dim(2), 2);
    Term const sources = where(places < starts, places, firstNew + min(places - starts, scalarOf(call, rows.dim(2))));
    return rowsAt(call, all, sources, (Term(starts) >= 0) & (Term(starts) <= firstNew));
}

/// How many of a sequence's first `tokens` a windowed cache has dropped.
Value droppedOf(Call const& call, Dim capacity, Term const& tokens) {
    Dim const atOnce = capacity - call.positive("local_window_size") + 1;
    call.require(isLess(0, atOnce), "with sliding_window_cache, the past must be at least as long as the window");
    Term const step = scalarOf(call, maxOf(atOnce, 1));
    return call.emit((max(tokens - scalarOf(call, capacity), 0) + step - 1) / step * step);
}

/// `count` rows of `cache` from `first` on. Those after its end repeat its last.
Value windowOf(Call const& call, Value cache, Term const& first, Dim count) {
    Term const places = min(first + positions(call, count, 2), scalarOf(call, cache.dim(2) - 1));
    return rowsAt(call, cache, places, first >= 0);
}

} // namespace

Cache extendCache(Call const& call, Value pastKeys, Value pastValues, NewTokens const& tokens) {
    Rows const rows(call, tokens, pastKeys ? pastKeys.dim(2) : 0);
    if (pastKeys && pastValues) {
        call.require(isEqual(pastKeys.dim(2), pastValues.dim(2)), "the past keys and values must have one length");
    } else if (pastKeys || pastValues) {
        fail("the past keys and the past values must be given together");
    }
    Value const keys = rows.withNew(rows.resume(pastKeys, tokens.keys), tokens.keys);
    Value const values = rows.withNew(rows.withZerosUpToTotal(rows.resume(pastValues, tokens.values)), tokens.values);
    auto const seenOf = [&](Value present) {
        return ops::cast(call, ops::slice(call, present, 2, 0, tokens.total), tokens.keys.type());
    };
    return {keys, values, seenOf(keys), seenOf(values), tokens.starts, tokens.ends};
}

Cache slideCache(Call const& call, Value pastKeys, Value pastValues, NewTokens const& tokens) {
    // Positions count from the past's first row, and the step's own drops wait until its end.
    Dim const capacity = pastKeys.dim(2);
    Value const dropped = droppedOf(call, capacity, tokens.starts);
    Value const shift = call.emit(Term(droppedOf(call, capacity, tokens.ends)) - dropped);
    Value const starts = call.emit(Term(tokens.starts) - dropped);
    Value const keys = appended(call, pastKeys, tokens.keys, starts);
    Value const values = appended(call, pastValues, tokens.values, starts);
    return {.presentKeys = windowOf(call, keys, shift, capacity),
            .presentValues = windowOf(call, values, shift, capacity),
            .seenKeys = keys,
            .seenValues = values,
            .starts = starts,
            .ends = call.emit(Term(tokens.ends) - dropped)};
}

} // namespace kiln::parsers::onnx
