// Decides which tokens of which sequences make a generator's next step, and where in the cache they go.
#pragma once

#include <kiln/sdk/error.h>
#include <kiln/sdk/page_pool.h>

#include <algorithm>
#include <cmath>
#include <deque>

namespace kiln {

struct GenerationRequest {
    std::vector<int32_t> prompt;
    int64_t maxTokens = 256;
    /// 0 always takes the likeliest token. See ops::Sample for these three.
    float temperature = 0;
    int32_t topK = 0;
    float topP = 1;
    uint64_t seed = 0;
    /// The sequence ends with the first of these that it generates.
    std::vector<int32_t> stopTokens;
};

enum class Ending { kNone, kStopToken, kMaxTokens, kNotANumber };

/// In place of a token, with Ending::kNotANumber: the sequence's logits were NaN.
constexpr int32_t kNoToken = -1;

struct GeneratedToken {
    int64_t sequence;
    int32_t token;
    Ending ending;
};

/// The inputs of one step, as docs/generation.md lists them.
struct Batch {
    std::vector<int32_t> tokens;
    std::vector<int32_t> positions;
    std::vector<int32_t> slots;
    std::vector<int32_t> sequences;
    /// A row for each sequence.
    std::vector<int32_t> pages;
    std::vector<int32_t> lastTokens;
    std::vector<float> temperatures;
    std::vector<int32_t> topK;
    std::vector<float> topP;
    std::vector<int64_t> seeds;
};

struct BatchLimits {
    int64_t vocabulary;
    int64_t pageTokens;
    int64_t cachePages;
    int64_t sequencePages;
    int64_t stepTokens;
    int64_t stepSequences;
};

/// Older sequences go first. When the cache runs out, the youngest gives up its pages and waits, and later feeds its
/// tokens again. So the oldest always advances.
class Batcher {
public:
    explicit Batcher(BatchLimits const& limits) : mLimits(limits), mPool(static_cast<int32_t>(limits.cachePages)) {}

    /// Gives the sequence's number.
    int64_t submit(GenerationRequest request) {
        check(request);
        Sequence sequence;
        sequence.number = mNextNumber++;
        sequence.tokens = request.prompt;
        sequence.request = std::move(request);
        mWaiting.push_back(std::move(sequence));
        return mWaiting.back().number;
    }

    /// False when it has ended already.
    bool cancel(int64_t number) { return remove(mRunning, number) || remove(mWaiting, number); }

    bool isIdle() const { return mRunning.empty() && mWaiting.empty(); }
    int64_t availablePages() const { return mPool.available(); }

    /// Not for an idle one. finish() or abandon() comes next.
    Batch plan() {
        Batch batch;
        for (size_t row = 0; row < mRunning.size() && hasRoom(batch); ++row) {
            while (row < mRunning.size() && !takePages(mRunning[row], 0)) {
                suspendYoungest();
            }
            if (row < mRunning.size()) {
                feed(mRunning[row], batch);
            }
        }
        while (hasRoom(batch) && admitNext()) {
            feed(mRunning.back(), batch);
        }
        listPages(batch);
        return batch;
    }

    /// Takes the token that the step drew for each of its sequences. That of an unfinished prompt is dropped.
    std::vector<GeneratedToken> finish(Span<int32_t> drawn) {
        std::vector<GeneratedToken> generated;
        for (size_t row = 0; row < drawn.size(); ++row) {
            Sequence& sequence = mRunning[row];
            if (sequence.fed == lengthOf(sequence.tokens)) {
                sequence.tokens.push_back(drawn[row]);
                generated.push_back({sequence.number, drawn[row], endingOf(sequence)});
            }
        }
        for (GeneratedToken const& token : generated) {
            if (token.ending != Ending::kNone) {
                cancel(token.sequence);
            }
        }
        return generated;
    }

    /// After a step that failed, nothing in the cache can be trusted. All sequences will be fed again.
    void abandon() {
        while (!mRunning.empty()) {
            suspendYoungest();
        }
        mPool.forgetIdle();
    }

private:
    struct Sequence {
        int64_t number = 0;
        GenerationRequest request;
        /// The prompt, and what has been generated.
        std::vector<int32_t> tokens;
        /// So many of them are in the cache.
        int64_t fed = 0;
        std::vector<int32_t> pages;
        /// Up to its last full page.
        PagePool::Prefix prefix = 0;
    };

    static int64_t lengthOf(std::vector<int32_t> const& list) { return static_cast<int64_t>(list.size()); }

    void check(GenerationRequest const& request) const {
        if (request.prompt.empty() || request.maxTokens < 1) {
            fail(request.prompt.empty() ? "the prompt is empty" : "the most new tokens must be at least 1");
        }
        for (size_t index = 0; index < request.prompt.size(); ++index) {
            if (request.prompt[index] < 0 || request.prompt[index] >= mLimits.vocabulary) {
                fail("the token id ", request.prompt[index], " at position ", index,
                     " is out of range: the vocabulary has ", mLimits.vocabulary);
            }
        }
        if (!std::isfinite(request.temperature) || request.temperature < 0 || request.topK < 0 ||
            !(request.topP > 0 && request.topP <= 1)) {
            fail("the temperature and top-k must be at least 0, and top-p above 0 and at most 1; they are ",
                 request.temperature, ", ", request.topK, " and ", request.topP);
        }
        int64_t const room = std::min(mLimits.cachePages, mLimits.sequencePages) * mLimits.pageTokens;
        if (request.maxTokens > room - lengthOf(request.prompt)) {
            fail("a prompt of ", request.prompt.size(), " tokens and ", request.maxTokens,
                 " new ones can never fit: the ",
                 mLimits.cachePages < mLimits.sequencePages ? "cache" : "model's context", " holds ", room);
        }
    }

    static Ending endingOf(Sequence const& sequence) {
        GenerationRequest const& request = sequence.request;
        if (sequence.tokens.back() == kNoToken) {
            return Ending::kNotANumber;
        }
        if (std::count(request.stopTokens.begin(), request.stopTokens.end(), sequence.tokens.back()) > 0) {
            return Ending::kStopToken;
        }
        return lengthOf(sequence.tokens) - lengthOf(request.prompt) == request.maxTokens ? Ending::kMaxTokens
                                                                                         : Ending::kNone;
    }

    bool hasRoom(Batch const& batch) const {
        return lengthOf(batch.tokens) < mLimits.stepTokens && lengthOf(batch.lastTokens) < mLimits.stepSequences;
    }

    /// All that its tokens need or none, leaving `spare` ones.
    bool takePages(Sequence& sequence, int64_t spare) {
        int64_t const needed = (lengthOf(sequence.tokens) + mLimits.pageTokens - 1) / mLimits.pageTokens;
        if (needed - lengthOf(sequence.pages) + spare > mPool.available()) {
            return false;
        }
        while (lengthOf(sequence.pages) < needed) {
            sequence.pages.push_back(mPool.take());
        }
        return true;
    }

    /// The last go first, so that the pool forgets the end of a prefix before its start.
    void releasePages(Sequence& sequence) {
        for (; !sequence.pages.empty(); sequence.pages.pop_back()) {
            mPool.release(sequence.pages.back());
        }
        sequence.fed = 0;
        sequence.prefix = 0;
    }

    bool remove(std::deque<Sequence>& sequences, int64_t number) {
        for (auto sequence = sequences.begin(); sequence != sequences.end(); ++sequence) {
            if (sequence->number == number) {
                releasePages(*sequence);
                sequences.erase(sequence);
                return true;
            }
        }
        return false;
    }

    void suspendYoungest() {
        releasePages(mRunning.back());
        mWaiting.push_front(std::move(mRunning.back()));
        mRunning.pop_back();
    }

    PagePool::Contents contentsFrom(Sequence const& sequence, int64_t first) const {
        auto const start = sequence.tokens.begin() + first;
        return {sequence.prefix, std::vector<int32_t>(start, start + mLimits.pageTokens)};
    }

    bool admitNext() {
        if (mWaiting.empty()) {
            return false;
        }
        Sequence& sequence = mWaiting.front();
        // The last token is always fed, as its logits are needed.
        for (; sequence.fed + mLimits.pageTokens < lengthOf(sequence.tokens); sequence.fed += mLimits.pageTokens) {
            int32_t const page = mPool.share(contentsFrom(sequence, sequence.fed));
            if (page < 0) {
                break;
            }
            sequence.pages.push_back(page);
            sequence.prefix = mPool.prefixOf(page);
        }
        // Without a page to spare for each of the others, it would soon be suspended again.
        if (!takePages(sequence, static_cast<int64_t>(mRunning.size()))) {
            releasePages(sequence);
            return false;
        }
        mRunning.push_back(std::move(sequence));
        mWaiting.pop_front();
        return true;
    }

    void feed(Sequence& sequence, Batch& batch) {
        int64_t const length = mLimits.pageTokens;
        while (sequence.fed < lengthOf(sequence.tokens) && lengthOf(batch.tokens) < mLimits.stepTokens) {
            int64_t const position = sequence.fed++;
            int32_t const page = sequence.pages[static_cast<size_t>(position / length)];
            batch.tokens.push_back(sequence.tokens[static_cast<size_t>(position)]);
            batch.positions.push_back(static_cast<int32_t>(position));
            batch.slots.push_back(static_cast<int32_t>(page * length + position % length));
            batch.sequences.push_back(static_cast<int32_t>(batch.lastTokens.size()));
            // A step writes each layer's cache before it reads that, so this very step may share the page.
            if (sequence.fed % length == 0) {
                sequence.prefix = mPool.publish(page, contentsFrom(sequence, sequence.fed - length));
            }
        }
        // A draw depends on the seed and the position alone, so on no other sequence.
        constexpr uint64_t kSeedSpacing = 0xd1342543de82ef95U;
        GenerationRequest const& request = sequence.request;
        batch.seeds.push_back(static_cast<int64_t>(request.seed * kSeedSpacing + static_cast<uint64_t>(sequence.fed)));
        batch.lastTokens.push_back(static_cast<int32_t>(batch.tokens.size() - 1));
        batch.temperatures.push_back(request.temperature);
        batch.topK.push_back(request.topK);
        batch.topP.push_back(request.topP);
    }

    /// Widths are powers of two, so that a growing sequence seldom changes the shapes.
    void listPages(Batch& batch) const {
        size_t width = 16;
        for (size_t row = 0; row < batch.lastTokens.size(); ++row) {
            while (width < mRunning[row].pages.size()) {
                width *= 2;
            }
        }
        width = std::min(width, static_cast<size_t>(mLimits.sequencePages));
        for (size_t row = 0; row < batch.lastTokens.size(); ++row) {
            batch.pages.insert(batch.pages.end(), mRunning[row].pages.begin(), mRunning[row].pages.end());
            batch.pages.resize((row + 1) * width, -1);
        }
    }

    BatchLimits mLimits;
    PagePool mPool;
    /// Both by age, and all that run are older than all that wait.
    std::deque<Sequence> mRunning;
    std::deque<Sequence> mWaiting;
    int64_t mNextNumber = 0;
};

} // namespace kiln
