#include "kernels/cpu/byte_panels.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/scratch.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <span>

namespace kiln::cpu {
namespace {

using Word = std::array<int8_t, 4>;

/// What the weights of one sign may add up to in a 16-bit sum, whose inputs go up to 255.
class ShortSum {
public:
    /// Gives as much of the weight as there is room for, and leaves the rest.
    int8_t take(int8_t& weight) {
        int const taken = std::clamp<int>(weight, -mNegativeRoom, mPositiveRoom);
        mPositiveRoom -= std::max(taken, 0);
        mNegativeRoom += std::min(taken, 0);
        weight = static_cast<int8_t>(weight - taken);
        return static_cast<int8_t>(taken);
    }

private:
    int mPositiveRoom = INT16_MAX / UINT8_MAX;
    int mNegativeRoom = INT16_MAX / UINT8_MAX;
};

/// Moves what fits from `count` words of a column, which share their two short sums.
void takeWords(Word* rest, Word* to, int64_t count, int64_t stride) {
    ShortSum sums[2];
    for (int64_t word = 0; word < count; ++word) {
        for (size_t byte = 0; byte < sizeof(Word); ++byte) {
            to[word * stride][byte] = sums[byte / 2].take(rest[word * stride][byte]);
        }
    }
}

struct PackedPanel {
    BytePanel header;
    std::vector<Word> rows;
};

/// `rest` has the starting row and the whole weights.
PackedPanel forShortSums(ByteMethod method, std::vector<Word> rest, int64_t width) {
    PackedPanel panel{{method}, rest};
    int64_t const words = std::ssize(rest) / width - 1;
    int64_t const together = method == ByteMethod::kDoubleShortSums ? 2 : 1;
    for (int64_t word = 0; word < words; word += together) {
        for (int64_t place = (word + 1) * width; place < (word + 2) * width; ++place) {
            takeWords(&rest[place], &panel.rows[place], std::min(together, words - word), width);
        }
    }
    for (int64_t half = 0; half < 2; ++half) {
        for (int32_t word = 0; word < words; ++word) {
            std::span const left(&rest[(word + 1) * width + half * width / 2], width / 2);
            while (std::ranges::any_of(left, [](Word bytes) { return std::bit_cast<int32_t>(bytes) != 0; })) {
                panel.rows.push_back(std::bit_cast<Word>(word));
                for (Word& bytes : left) {
                    takeWords(&bytes, &panel.rows.emplace_back(), 1, 0);
                }
                ++panel.header.extraSteps[half];
            }
        }
    }
    return panel;
}

PackedPanel packPanel(ByteColumns const& columns, ByteFormat format, Type inputType, int64_t width) {
    int64_t const depth = std::ssize(columns.steps);
    int64_t const words = format.wordsFor(depth);
    // Bytes of the other type are moved into the range of the rows' type, and the sums start from what undoes that.
    int32_t const shift = format.isWidened() || format.takes(inputType) ? 0 : inputType == Type::kInt8 ? 128 : -128;
    std::vector<Word> rows((words + 1) * width);
    for (int64_t column = 0; column < columns.count; ++column) {
        int32_t start = 0;
        for (int64_t step = 0; step < depth; ++step) {
            int8_t const weight = columns.from[columns.steps[step] + column * columns.columnStride];
            if (format.isWidened()) {
                int16_t const wide = int16_t{weight};
                std::memcpy(&rows[(step / 2 + 1) * width + column][step % 2 * sizeof wide], &wide, sizeof wide);
            } else {
                rows[(step / 4 + 1) * width + column][step % 4] = weight;
            }
            start -= shift * weight;
        }
        rows[column] = std::bit_cast<Word>(start);
    }
    if (format.method != ByteMethod::kShortSums) {
        return {{format.method}, std::move(rows)};
    }
    // Adding two words' sums in 16 bits saves an eighth of the time, which a quarter as many extra steps would take.
    auto const extraSteps = [](PackedPanel const& panel) {
        return panel.header.extraSteps[0] + panel.header.extraSteps[1];
    };
    PackedPanel doubled = forShortSums(ByteMethod::kDoubleShortSums, rows, width);
    if (4 * extraSteps(doubled) < words) {
        return doubled;
    }
    PackedPanel single = forShortSums(ByteMethod::kShortSums, std::move(rows), width);
    return 4 * (extraSteps(doubled) - extraSteps(single)) < words ? doubled : single;
}

} // namespace

std::vector<int32_t> packBytePanels(Span<ByteColumns> panels, Type inputType, int threads) {
    constexpr int64_t kHeaderWords = sizeof(BytePanel) / sizeof(int32_t);
    std::vector<PackedPanel> packed(panels.size());
    std::atomic<bool> isOutOfMemory = false;
    parallelTasks(threads, std::ssize(panels), [&](int64_t panel, int) {
        try {
            packed[panel] = packPanel(panels[panel], byteFormat(), inputType, panelWidth());
        } catch (std::bad_alloc const&) {
            isOutOfMemory = true;
        }
    });
    if (isOutOfMemory) {
        throw std::bad_alloc();
    }
    std::vector<int32_t> words(packed.size() * kHeaderWords);
    for (int64_t index = 0; index < std::ssize(packed); ++index) {
        auto& [header, rows] = packed[index];
        int64_t const start = roundUp(std::ssize(words), kLineFloats);
        words.resize(start + rows.size());
        header.offset = start - index * kHeaderWords;
        std::memcpy(&words[index * kHeaderWords], &header, sizeof header);
        std::memcpy(&words[start], rows.data(), rows.size() * sizeof(Word));
    }
    return words;
}

} // namespace kiln::cpu
