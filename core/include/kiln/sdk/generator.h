// Generates tokens with the engine of a language model. docs/generation.md shows how.
#pragma once

#include <kiln/sdk/batcher.h>
#include <kiln/sdk/runner.h>

#include <cmath>

namespace kiln {

struct GeneratorOptions {
    /// The tokens that the cache holds, of all sequences together. Rounded up to whole pages.
    int64_t cacheTokens = 32768;
    /// The most tokens in one step, or the engine's most if that is less. A longer prompt is fed in pieces.
    int64_t stepTokens = INT64_MAX;
};

/// Sequences may be submitted and cancelled between any two steps. One thread uses it at a time.
/// After an Error it stays usable.
class Generator {
public:
    /// `engine` must outlive it.
    explicit Generator(VEngine const& engine, GeneratorOptions const& options = GeneratorOptions())
        : mLimits(limitsOf(engine, options)), mBatcher(mLimits), mInputs(*engine.device(), nullptr), mRunner(engine) {
        for (size_t binding = 0; binding < engine.bindingCount(); ++binding) {
            BindingInfo const& info = *engine.binding(binding, 0);
            if (info.updatedInput != nullptr) {
                Ints shape(info.shape.begin(), info.shape.end());
                shape.at(0) = mLimits.cachePages;
                TensorView const cache(info.type, allocateCache(byteCount(shape, sizeOf(info.type))), shape,
                                       mRunner.place());
                mRunner.setInput(info.updatedInput, cache);
                mRunner.setOutput(binding, cache);
            }
        }
    }

    /// Gives the sequence's number. Fails at once for a request that can never be met.
    int64_t submit(GenerationRequest request) { return mBatcher.submit(std::move(request)); }
    /// False when it has ended already.
    bool cancel(int64_t sequence) { return mBatcher.cancel(sequence); }
    bool isIdle() const { return mBatcher.isIdle(); }

    /// Runs the model once. Gives at most one token for each sequence: none for one that waits or is amid its prompt.
    std::vector<GeneratedToken> step() {
        if (isIdle()) {
            return {};
        }
        Array drawn;
        try {
            upload(mBatcher.plan());
            mRunner.enqueue();
            drawn = mRunner.output("next_tokens");
            markRowsOfNan(drawn);
        } catch (...) {
            mBatcher.abandon();
            throw;
        }
        mInputs.freeOutgrown();
        return mBatcher.finish({drawn.data<int32_t>(), static_cast<size_t>(drawn.count())});
    }

    BatchLimits const& limits() const { return mLimits; }
    /// The pages that no sequence holds.
    int64_t availablePages() const { return mBatcher.availablePages(); }

private:
    static BindingInfo const& bindingOf(VEngine const& engine, char const* name, size_t rank) {
        for (size_t binding = 0; binding < engine.bindingCount(); ++binding) {
            BindingInfo const& info = *engine.binding(binding, 0);
            if (std::strcmp(info.name, name) == 0 && info.shape.size() == rank) {
                return info;
            }
        }
        fail("the engine was not built from the folder of a language model: it has no tensor '", name, "'");
    }

    static BatchLimits limitsOf(VEngine const& engine, GeneratorOptions const& options) {
        BindingInfo const& cache = bindingOf(engine, "cache.0", 5);
        BindingInfo const& pages = bindingOf(engine, "pages", 2);
        int64_t const pageTokens = cache.max[3];
        int64_t const most = std::min<int64_t>(cache.max[0], INT32_MAX / pageTokens) * pageTokens;
        if (options.cacheTokens < 1 || options.cacheTokens > most || options.stepTokens < 1) {
            fail("the cache must hold from 1 to ", most, " tokens and a step at least 1, not ", options.cacheTokens,
                 " and ", options.stepTokens);
        }
        return {bindingOf(engine, "logits", 2).max[1],
                pageTokens,
                (options.cacheTokens + pageTokens - 1) / pageTokens,
                pages.max[1],
                std::min(options.stepTokens, bindingOf(engine, "tokens", 1).max[0]),
                pages.max[0]};
    }

    VQueue& queue() const { return *mRunner.context().queue(); }

    /// The sampler gives token 0 for a row without a number, so only such rows need a look.
    void markRowsOfNan(Array& drawn) {
        for (int64_t row = 0; row < drawn.count(); ++row) {
            if (drawn.data<int32_t>()[row] != 0) {
                continue;
            }
            TensorView const logits = mRunner.outputView("logits");
            Array first = Array::zeros(logits.type(), {1});
            char const* const start = static_cast<char const*>(logits.data()) + logits.bytes() / drawn.count() * row;
            Checked checked;
            checked(queue().copy(first.bytes.data(), start, first.bytes.size(), Direction::kToHost, checked));
            if (std::isnan(first.real(0))) {
                drawn.setReal(row, kNoToken);
            }
        }
    }

    void* allocateCache(size_t bytes) {
        mCaches.emplace_back(*mRunner.engine().device(), nullptr);
        try {
            return mCaches.back().reserve(bytes, queue());
        } catch (Error const& error) {
            fail("a cache of ", mLimits.cachePages * mLimits.pageTokens,
                 " tokens does not fit; ask for a smaller one: ", error.what());
        }
    }

    /// All inputs go in one copy, as each copy to a GPU costs microseconds.
    void upload(Batch const& batch) {
        constexpr size_t kAlignment = 256;
        auto const tokens = static_cast<int64_t>(batch.tokens.size());
        auto const sequences = static_cast<int64_t>(batch.seeds.size());
        std::pair<char const*, TensorView> const inputs[] = {
            {"tokens", {batch.tokens, {tokens}}},
            {"positions", {batch.positions, {tokens}}},
            {"slots", {batch.slots, {tokens}}},
            {"sequences", {batch.sequences, {tokens}}},
            {"last_tokens", {batch.lastTokens, {sequences}}},
            {"temperatures", {batch.temperatures, {sequences}}},
            {"top_k", {batch.topK, {sequences}}},
            {"top_p", {batch.topP, {sequences}}},
            {"seeds", {batch.seeds, {sequences}}},
            {"pages", {batch.pages, {sequences, static_cast<int64_t>(batch.pages.size()) / sequences}}}};
        std::string packed;
        std::vector<size_t> offsets;
        for (auto const& input : inputs) {
            packed.resize((packed.size() + kAlignment - 1) / kAlignment * kAlignment);
            offsets.push_back(packed.size());
            packed.append(static_cast<char const*>(input.second.data()), input.second.bytes());
        }
        auto* const block = static_cast<char*>(mInputs.reserve(packed.size(), queue()));
        Checked checked;
        checked(queue().copy(block, packed.data(), packed.size(), Direction::kToDevice, checked));
        for (size_t index = 0; index < offsets.size(); ++index) {
            TensorView const& given = inputs[index].second;
            mRunner.setInput(inputs[index].first, {given.type(), static_cast<void*>(block + offsets[index]),
                                                   given.shape(), mRunner.place()});
        }
    }

    BatchLimits mLimits;
    Batcher mBatcher;
    std::deque<DeviceBuffer> mCaches;
    DeviceBuffer mInputs;
    /// It goes first, and may wait for work that uses the buffers.
    Runner mRunner;
};

} // namespace kiln
