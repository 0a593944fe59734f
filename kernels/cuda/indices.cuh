// Indices that come from tensors. None of them can lead outside the tensor that it indexes.
#pragma once

/// A negative index counts from the end. -1 for one that is out of range.
__device__ inline Index resolveIndex(Int64 index, Index length) {
    return index < -Int64(length) || index >= length ? -1 : Index(index < 0 ? index + length : index);
}

/// Loads like a View of rows and columns, whose rows are those of a table that the indices name, or zeros.
template <typename Table, typename Indices>
struct Lookup {
    Table table;
    Indices indices;
    Index length;

    template <int kWidth>
    __device__ Pack<typename Table::Stored, kWidth> load(Index row, Index column) const {
        Index const source = resolveIndex(indices.get(row), length);
        return source >= 0 ? table.template load<kWidth>(source, column) : Pack<typename Table::Stored, kWidth>{};
    }
};

template <typename Table, typename Indices>
__device__ Lookup<Table, Indices> makeLookup(Table table, Indices indices, Index length) {
    return {table, indices, length};
}
