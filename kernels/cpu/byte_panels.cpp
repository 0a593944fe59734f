#include "kernels/cpu/byte_panels.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/scratch.h"

#include <array>
#include <atomic>
#include <cstring>

namespace kiln::cpu {
namespace {

constexpr int64_t kWordBytes = sizeof(int32_t);
constexpr int64_t kMaxColumns = 32;
/// What the weights of one sign may add up to in a 16-bit sum, whose inputs go up to 255.
constexpr int kRoom = INT16_MAX / UINT8_MAX;

using Row = std::array<int8_t, kMaxColumns * kWordBytes>;

/// The weights that meet one word of A.
struct WordWeights {
    uint8_t place;
    Row weights{};
};

/// For each short sum of a row, how much room its positive and its negative weights take. It stops at 255.
class Demand {
public:
    explicit Demand(Row const& weights) {
        for (size_t byte = 0; byte < weights.size(); byte += 2) {
            int const left = int{weights[byte]};
            int const right = int{weights[byte + 1]};
            mAmounts[byte] = std::max(left, 0) + std::max(right, 0);
            mAmounts[byte + 1] = std::min(-std::min(left, 0) - std::min(right, 0), UINT8_MAX);
        }
    }

    bool fitsWith(Demand const& other) const {
        int16_t most = 0;
        for (size_t index = 0; index < mAmounts.size(); ++index) {
            most = std::max(most, static_cast<int16_t>(mAmounts[index] + other.mAmounts[index]));
        }
        return most <= kRoom;
    }

private:
    std::array<uint8_t, sizeof(Row)> mAmounts;
};

class SliceWriter {
public:
    explicit SliceWriter(int64_t firstWord) : mHeader{static_cast<int32_t>(firstWord)} {}

    void addToSums(int64_t column, int32_t term) { mStart[column] += term; }

    void addInOrder(Span<WordWeights> words) {
        mHeader.plainWords = static_cast<int32_t>(words.size() % 2);
        mHeader.twinWords = static_cast<int32_t>(words.size()) - mHeader.plainWords;
        for (WordWeights const& word : words) {
            add(word);
        }
    }

    /// A word's twin is the first one that fits.
    void addSorted(Span<WordWeights> words) {
        Demand const none(Row{});
        std::vector<WordWeights> large;
        std::vector<std::pair<WordWeights const*, Demand>> alone;
        for (WordWeights const& word : words) {
            Demand const demand(word.weights);
            if (!demand.fitsWith(none)) {
                large.push_back(word);
            } else if (auto const twin = std::ranges::find_if(
                           alone, [&](auto const& other) { return demand.fitsWith(other.second); });
                       twin != alone.end()) {
                add(*twin->first);
                add(word);
                mHeader.twinWords += 2;
                alone.erase(twin);
            } else {
                alone.emplace_back(&word, demand);
            }
        }
        for (auto const& [word, demand] : alone) {
            addPlain(*word);
        }
        for (WordWeights& word : large) {
            if (WordWeights const rest = takeLowest(word); rest.weights != Row{}) {
                addPlain(rest);
            }
        }
        for (WordWeights const& word : large) {
            addFlipped(word);
        }
    }

    void appendTo(std::vector<int32_t>& panel, bool isLast) {
        int64_t const width = panelWidth();
        int64_t const rowsOffset = roundUp(divideUp(sizeof mHeader + mPlaces.size(), kWordBytes), kLineFloats);
        mHeader.rowsOffset = static_cast<int32_t>(rowsOffset);
        mHeader.size = static_cast<int32_t>(roundUp(rowsOffset + (1 + std::ssize(mRows)) * width, kLineFloats));
        mHeader.isLast = isLast;
        panel.resize(panel.size() + mHeader.size);
        int32_t* const slice = &*(panel.end() - mHeader.size);
        std::memcpy(slice, &mHeader, sizeof mHeader);
        std::memcpy(slice + sizeof mHeader / kWordBytes, mPlaces.data(), mPlaces.size());
        int32_t* row = std::copy_n(mStart.begin(), width, slice + rowsOffset);
        for (Row const& bytes : mRows) {
            std::memcpy(row, bytes.data(), width * kWordBytes);
            row += width;
        }
    }

private:
    /// -128 cannot be negated, so a pair of them leaves a -1 to a word of its own.
    static WordWeights takeLowest(WordWeights& word) {
        WordWeights rest{word.place};
        for (size_t byte = 0; byte < sizeof(Row); byte += 2) {
            if (word.weights[byte] == INT8_MIN && word.weights[byte + 1] == INT8_MIN) {
                ++word.weights[byte];
                --rest.weights[byte];
            }
        }
        return rest;
    }

    void add(WordWeights const& word) {
        mPlaces.push_back(word.place);
        mRows.push_back(word.weights);
    }

    void addPlain(WordWeights const& word) {
        add(word);
        ++mHeader.plainWords;
    }

    void addFlipped(WordWeights word) {
        Row flips{};
        for (size_t pair = 0; pair < sizeof(Row); pair += 2) {
            if (std::abs(word.weights[pair] + word.weights[pair + 1]) > kRoom) {
                size_t const byte = word.weights[pair] == INT8_MIN ? pair + 1 : pair;
                mStart[byte / kWordBytes] += UINT8_MAX * word.weights[byte];
                word.weights[byte] = static_cast<int8_t>(-word.weights[byte]);
                flips[byte] = -1;
            }
        }
        add(word);
        mRows.push_back(flips);
        ++mHeader.flippedWords;
    }

    ByteSlice mHeader;
    std::array<int32_t, kMaxColumns> mStart{};
    std::vector<uint8_t> mPlaces;
    std::vector<Row> mRows;
};

std::vector<int32_t> packPanel(ByteColumns const& columns, ByteFormat format, Type inputType) {
    int64_t const depth = std::ssize(columns.steps);
    int64_t const slices = divideUp(format.wordsFor(depth), ByteSlice::kMaxWords);
    // Bytes of the other type are moved into the range of the rows' type, and the first row undoes that.
    int32_t const shift = format.isWidened() || format.takes(inputType) ? 0 : inputType == Type::kInt8 ? 128 : -128;
    std::vector<int32_t> panel;
    for (int64_t index = 0; index < slices; ++index) {
        Range const range = partOf(format.wordsFor(depth), slices, index);
        SliceWriter slice(range.first);
        std::vector<WordWeights> words;
        for (int64_t place = 0; place < range.size(); ++place) {
            words.push_back({static_cast<uint8_t>(place)});
        }
        int64_t const first = range.first * format.stepsOfAWord();
        int64_t const steps = std::min(depth - first, range.size() * format.stepsOfAWord());
        for (int64_t column = 0; column < columns.count; ++column) {
            int32_t total = 0;
            for (int64_t step = 0; step < steps; ++step) {
                int8_t const weight = columns.from[columns.steps[first + step] + column * columns.columnStride];
                if (format.isWidened()) {
                    int16_t const wide = int16_t{weight};
                    std::memcpy(&words[step / 2].weights[column * kWordBytes + step % 2 * sizeof wide], &wide,
                                sizeof wide);
                } else {
                    words[step / 4].weights[column * kWordBytes + step % 4] = weight;
                }
                total += weight;
            }
            slice.addToSums(column, -shift * total);
        }
        if (format.method == ByteMethod::kShortSums) {
            slice.addSorted(words);
        } else {
            slice.addInOrder(words);
        }
        slice.appendTo(panel, index + 1 == slices);
    }
    return panel;
}

} // namespace

std::vector<int32_t> packBytePanels(Span<ByteColumns> panels, Type inputType, int threads) {
    constexpr int64_t kHeaderWords = sizeof(BytePanel) / kWordBytes;
    std::vector<std::vector<int32_t>> packed(panels.size());
    std::atomic<bool> isOutOfMemory = false;
    parallelTasks(threads, std::ssize(panels), [&](int64_t panel, int) {
        try {
            packed[panel] = packPanel(panels[panel], byteFormat(), inputType);
        } catch (std::bad_alloc const&) {
            isOutOfMemory = true;
        }
    });
    if (isOutOfMemory) {
        throw std::bad_alloc();
    }
    std::vector<int32_t> words(roundUp(std::ssize(packed) * kHeaderWords, kLineFloats));
    for (int64_t index = 0; index < std::ssize(packed); ++index) {
        BytePanel const header{(std::ssize(words) - index * kHeaderWords) * kWordBytes};
        std::memcpy(&words[index * kHeaderWords], &header, sizeof header);
        words.insert(words.end(), packed[index].begin(), packed[index].end());
    }
    return words;
}

} // namespace kiln::cpu
