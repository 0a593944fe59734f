// NumPy's .npy and .npz files.
#pragma once

#include "tools/lib/driver/tensor_files/conversion.h"

#include <functional>

namespace kiln::driver {

bool isNpy(std::string_view file);
bool isNpz(std::string_view file);

/// Takes either byte order and either axis order. Integer types that Kiln lacks become int64.
Array decodeNpy(std::string_view file);
/// Floating types that NumPy lacks become float32, which holds them exactly.
std::string encodeNpy(Array const& array);

/// Reads the next `count` bytes, or as many as are left, and says how many.
using ByteReader = std::function<size_t(char* bytes, size_t count)>;

/// A .npy file that is read piece by piece. One in column-major order is read whole first.
class NpyStream {
public:
    explicit NpyStream(ByteReader const& read);
    explicit NpyStream(Array whole);
    /// One that fails with `reason` when it is used.
    explicit NpyStream(std::string reason) : mProblem(std::move(reason)) {}

    bool isReadable() const { return mProblem.empty(); }
    Ints const& shape() const {
        if (!isReadable()) {
            fail(mProblem);
        }
        return mShape;
    }
    /// The next elements in row-major order.
    Array take(Ints const& shape) { return mTake(shape); }

private:
    std::string mProblem;
    Ints mShape;
    std::function<Array(Ints const&)> mTake;
};

/// The arrays of the .npz file at `path`, which stays open while any of them lives.
std::map<std::string, NpyStream> streamNpz(std::string const& path);

/// Whether an archive is of numpy.savez(file, array), which makes up the key.
inline bool isUnnamed(Arrays const& archive) { return archive.size() == 1 && archive.contains("arr_0"); }
bool isUnnamed(std::map<std::string, NpyStream> const& archive);

/// Users keep labels and file names beside their tensors, so an array that cannot be read is only a fault where it is
/// needed, or where there is no other.
struct NpzContents {
    Arrays arrays;
    /// The reason for each, by name.
    std::map<std::string, std::string> unreadable;
};

NpzContents decodeNpz(std::string_view file);
std::string encodeNpz(Arrays const& arrays);

} // namespace kiln::driver
