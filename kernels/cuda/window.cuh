// What pooling and direct convolution share, over x [N, C, spatial...].
#pragma once

constexpr int kRank = kSpatialAxes + 2;
using Position = Pack<Index, kRank>;

/// This thread's place in a.threads(), which is in the output's axis order. Neighbouring threads differ on
/// the axis that is contiguous in the output. False for a thread past the end.
__device__ inline bool locateThread(Arguments const& a, Position& position) {
    auto const axisAt = [](int place) {
        return !kChannelsLast || place == 0 ? place : place == kRank - 1 ? 1 : place + 1;
    };
    Position counts;
#pragma unroll
    for (int place = 0; place < kRank; ++place) {
        counts[place] = a.threads()[axisAt(place)];
    }
    Position const places = unflatten(globalThread(), counts);
#pragma unroll
    for (int place = 0; place < kRank; ++place) {
        position[axisAt(place)] = places[place];
    }
    return places[0] < counts[0];
}

/// The input coordinate that a tap reads along a spatial axis; outside the input where it reads padding.
__device__ inline Index tapCoordinate(Arguments const& a, int axis, Index output, Index tap) {
    return output * a.strides()[axis] + tap * a.dilations()[axis] - a.padsBefore()[axis];
}

/// The pack at `from` if `isData`, else `padding`.
template <int kLanes, typename Stored>
__device__ Pack<Stored, kLanes> loadOr(bool isData, Stored const* from, Pack<Stored, kLanes> padding) {
    if constexpr (sizeof(Stored) >= 4 || sizeof padding <= 4) {
        if (isData) {
            padding = loadPack<kLanes>(from);
        }
    } else {
        constexpr int kWords = sizeof padding / 4;
        Pack<unsigned, kWords> words;
        memcpy(&words, &padding, sizeof words);
        if (isData) {
            words = loadPack<kWords>(reinterpret_cast<unsigned const*>(from));
        }
        // Else the compiler chooses each element on its own, which takes two instructions and a register for each.
#pragma unroll
        for (int word = 0; word < kWords; ++word) {
            asm("" : "+r"(words[word]));
        }
        memcpy(&padding, &words, sizeof words);
    }
    return padding;
}
