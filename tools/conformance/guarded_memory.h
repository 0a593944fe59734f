#pragma once

#include <kiln/sdk/run.h>

#include <map>
#include <mutex>

namespace kiln::test {

/// Device memory that shows misuse. Blocks start out as NaN in every floating type, so that an element that is
/// never written is seen, and lie between margins of the same, so that stray writes are and most stray reads.
class GuardedMemory final : public VMemory {
public:
    explicit GuardedMemory(VDevice& device);

    void* allocate(size_t bytes, VErrorSink& error) noexcept override;
    void free(void* block) noexcept override;

    /// Makes a block NaN again.
    void poison(void* block);
    /// Throws when a margin of any block, freed or not, has been written.
    void check();
    /// Whether an element of `width` bytes, in a copy of a block, was never written.
    static bool holdsPoison(Span<char> bytes, size_t width);

private:
    void fill(char* first, size_t bytes);
    void inspect(char const* block, size_t bytes);

    VDevice& mDevice;
    Owned<VQueue> mQueue;
    std::mutex mMutex;
    std::map<void*, size_t> mSizes;
    std::string mDamage;
};

} // namespace kiln::test
