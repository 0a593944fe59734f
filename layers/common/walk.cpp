#include "layers/common/walk.h"

#include <algorithm>

namespace kiln::layers {
namespace {

struct Axis {
    int64_t length;
    Ints strides;
};

/// Drops axes of length 1, and joins neighbours that every tensor steps through evenly. Never empty.
std::vector<Axis> mergeAxes(Ints const& dims, std::vector<Ints> const& strides) {
    std::vector<Axis> axes;
    for (size_t index = 0; index < dims.size(); ++index) {
        if (dims[index] == 1) {
            continue;
        }
        Axis axis{dims[index], {}};
        bool joins = !axes.empty();
        for (size_t tensor = 0; tensor < strides.size(); ++tensor) {
            axis.strides.push_back(strides[tensor][index]);
            joins = joins && axes.back().strides[tensor] == axis.strides[tensor] * axis.length;
        }
        if (joins) {
            axis.length *= axes.back().length;
            axes.pop_back();
        }
        axes.push_back(std::move(axis));
    }
    if (axes.empty()) {
        axes.push_back({1, Ints(strides.size(), 0)});
    }
    return axes;
}

template <int64_t kBytes>
void copyRow(Row const& row, char const* from, char* to) {
    from += row.offsets[0] * kBytes;
    to += row.offsets[1] * kBytes;
    int64_t const length = row.length;
    int64_t const fromStep = row.steps[0] * kBytes;
    int64_t const toStep = row.steps[1] * kBytes;
    if (fromStep == kBytes && toStep == kBytes) {
        std::memcpy(to, from, length * kBytes);
        return;
    }
    for (int64_t index = 0; index < length; ++index) {
        std::memcpy(to + index * toStep, from + index * fromStep, kBytes);
    }
}

void walkRows(Ints const& dims, std::vector<Ints> const& strides, Ints origins, RowVisitor const& visit) {
    if (std::find(dims.begin(), dims.end(), 0) != dims.end()) {
        return;
    }
    std::vector<Axis> const axes = mergeAxes(dims, strides);
    Row row{axes.back().length, std::move(origins), axes.back().strides};
    Ints position(axes.size() - 1, 0);
    for (bool more = true; more;) {
        visit(row);
        more = false;
        for (size_t axis = position.size(); !more && axis-- > 0;) {
            more = position[axis] + 1 < axes[axis].length;
            int64_t const move = more ? 1 : -position[axis];
            position[axis] += move;
            for (size_t tensor = 0; tensor < strides.size(); ++tensor) {
                row.offsets[tensor] += move * axes[axis].strides[tensor];
            }
        }
    }
}

} // namespace

void forEachRow(Ints const& dims, std::vector<Ints> const& strides, RowVisitor const& visit) {
    walkRows(dims, strides, Ints(strides.size(), 0), visit);
}

void forEachCopiedRow(Ints dims, Ints const& fromStrides, Ints const& toStrides, RowVisitor const& visit) {
    if (dims.size() < 2 || std::max(fromStrides.back(), toStrides.back()) <= 1) {
        return forEachRow(dims, {fromStrides, toStrides}, visit);
    }
    constexpr int64_t kStrip = 32;
    for (int64_t first = 0, length = dims.back(); first < length; first += kStrip) {
        dims.back() = std::min(kStrip, length - first);
        walkRows(dims, {fromStrides, toStrides}, {first * fromStrides.back(), first * toStrides.back()}, visit);
    }
}

Ints offsetsOf(Ints const& dims, Ints const& strides) {
    Ints offsets;
    forEachRow(dims, {strides}, [&](Row const& row) {
        for (int64_t index = 0; index < row.length; ++index) {
            offsets.push_back(row.offsets[0] + index * row.steps[0]);
        }
    });
    return offsets;
}

Ints rowMajorStrides(Ints const& dims) { return toInts(denseStrides(toShape(dims))); }

void copyStrided(Ints const& dims, size_t elementBytes, void const* from, Ints const& fromStrides, void* to,
                 Ints const& toStrides) {
    auto* const copy = elementBytes == 1   ? copyRow<1>
                       : elementBytes == 2 ? copyRow<2>
                       : elementBytes == 4 ? copyRow<4>
                                           : copyRow<8>;
    forEachCopiedRow(dims, fromStrides, toStrides,
                     [&](Row const& row) { copy(row, static_cast<char const*>(from), static_cast<char*>(to)); });
}

void copyBytes(void* to, void const* from, size_t bytes) {
    if (bytes != 0) {
        std::memcpy(to, from, bytes);
    }
}

Shape broadcastElements(Value value, Shape const& shape) {
    Ints strides = rowMajorStrides(toInts(value.shape()));
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    Shape elements;
    for (int64_t const offset : offsetsOf(toInts(shape), strides)) {
        elements.push_back(value.info()->elements[offset]);
    }
    return elements;
}

void takeSlices(void const* from, Lines lines, size_t elementBytes, Ints const& sources, void const* fill, void* to) {
    size_t const sliceBytes = lines.inner * elementBytes;
    auto* slice = static_cast<char*>(to);
    for (int64_t outer = 0; outer < lines.outer; ++outer) {
        for (int64_t const source : sources) {
            if (source >= 0) {
                copyBytes(slice, static_cast<char const*>(from) + (outer * lines.length + source) * sliceBytes,
                          sliceBytes);
            } else {
                for (size_t byte = 0; byte < sliceBytes; byte += elementBytes) {
                    std::memcpy(slice + byte, fill, elementBytes);
                }
            }
            slice += sliceBytes;
        }
    }
}

} // namespace kiln::layers
