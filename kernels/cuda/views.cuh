// How generated kernels reach their tensors. backends/cuda/generator.h defines Index and kThreads before
// this file, and Arguments after it.
#pragma once

#include "prelude.cuh"

/// Declares a file's kernel. Parameters after the name take the launch's extra arguments.
#define KILN_KERNEL(name, ...)                                                                                         \
    extern "C" __global__ void __launch_bounds__(kThreads) name(__grid_constant__ Arguments const a, ##__VA_ARGS__)

__device__ inline Index globalThread() { return Index(blockIdx.x) * kThreads + Index(threadIdx.x); }

__device__ inline bool isWithin(Index coordinate, Index length) {
    return UnsignedIndex(coordinate) < UnsignedIndex(length);
}

/// The row-major coordinates of element `flat`.
template <int kRank>
__device__ Pack<Index, kRank> unflatten(Index flat, Pack<Index, kRank> const& dims) {
    Pack<Index, kRank> position;
    auto rest = UnsignedIndex(flat);
#pragma unroll
    for (int axis = kRank - 1; axis > 0; --axis) {
        position[axis] = Index(rest % UnsignedIndex(dims[axis]));
        rest /= UnsignedIndex(dims[axis]);
    }
    position[0] = Index(rest);
    return position;
}

/// With kKeepsFinite, the stored type stands in for a wider one: see keepFinite().
template <typename Stored, bool kKeepsFinite, typename T, int kWidth>
__device__ Pack<Stored, kWidth> toStored(Pack<T, kWidth> values) {
    if constexpr (kKeepsFinite) {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            values[lane] = keepFinite<Stored>(values[lane]);
        }
    }
    return convertPack<Stored>(values);
}

/// A tensor by its own axes.
template <typename Element, int kAxes, bool kKeepsFinite>
struct Tensor {
    using Stored = Element;
    using Position = Pack<Index, kAxes>;
    static constexpr int kRank = kAxes;

    Stored* data;
    Position dims;
    Position strides;

    __device__ Index count() const {
        Index product = 1;
#pragma unroll
        for (int axis = 0; axis < kRank; ++axis) {
            product *= dims[axis];
        }
        return product;
    }
    __device__ Stored* address(Position const& position) const {
        Index offset = 0;
#pragma unroll
        for (int axis = 0; axis < kRank; ++axis) {
            offset += position[axis] * strides[axis];
        }
        return data + offset;
    }
    __device__ Wide<Stored> get(Position const& position) const { return widen(*address(position)); }
    template <typename T>
    __device__ void set(T value, Position const& position) const {
        store(splat<1>(value), position);
    }
    /// The elements from `position` on must be adjacent and aligned.
    template <typename T, int kWidth>
    __device__ void store(Pack<T, kWidth> const& values, Position const& position) const {
        storePack(address(position), toStored<Stored, kKeepsFinite>(values));
    }
};

/// A tensor broadcast to a space whose axes are flattened into a few coordinates. A pack runs along the
/// last coordinate: it must start at a multiple of its width, a power of two, and lie inside the space.
/// Up to kContiguous lanes are one access, and up to kUniform lanes are one element.
template <typename Element, int kContiguous, int kUniform, bool kKeepsFinite, typename Locate>
struct View {
    using Stored = Element;

    Stored* data;
    /// (lane, coordinates...) -> offset.
    Locate locate;

    template <typename... Coordinates>
    __device__ Stored* address(Coordinates... at) const {
        return data + locate(0, at...);
    }

    template <int kWidth, typename... Coordinates>
    __device__ Pack<Stored, kWidth> load(Coordinates... at) const {
        if constexpr (kWidth <= kUniform) {
            return splat<kWidth>(*address(at...));
        } else {
            constexpr int kStep = kWidth < kContiguous ? kWidth : kContiguous;
            Pack<Stored, kWidth> pack;
#pragma unroll
            for (int lane = 0; lane < kWidth; lane += kStep) {
                auto const part = loadPack<kStep>(data + locate(lane, at...));
                memcpy(&pack[lane], &part, sizeof part);
            }
            return pack;
        }
    }

    /// What store() would write.
    template <typename T, int kWidth>
    __device__ static Pack<Stored, kWidth> narrow(Pack<T, kWidth> const& values) {
        return toStored<Stored, kKeepsFinite>(values);
    }

    template <typename T, int kWidth, typename... Coordinates>
    __device__ void store(Pack<T, kWidth> const& values, Coordinates... at) const {
        constexpr int kStep = kWidth < kContiguous ? kWidth : kContiguous;
        Pack<Stored, kWidth> const pack = narrow(values);
#pragma unroll
        for (int lane = 0; lane < kWidth; lane += kStep) {
            Pack<Stored, kStep> part;
            memcpy(&part, &pack[lane], sizeof part);
            storePack(data + locate(lane, at...), part);
        }
    }

    template <typename... Coordinates>
    __device__ Wide<Stored> get(Coordinates... at) const {
        return widen(*address(at...));
    }
    template <typename T, typename... Coordinates>
    __device__ void set(T value, Coordinates... at) const {
        *address(at...) = narrow(splat<1>(value))[0];
    }
};

template <int kContiguous, int kUniform, bool kKeepsFinite, typename Stored, typename Locate>
__device__ View<Stored, kContiguous, kUniform, kKeepsFinite, Locate> makeView(Stored* data, Locate locate) {
    return {data, locate};
}
