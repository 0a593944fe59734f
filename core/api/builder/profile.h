#pragma once

#include "core/api/common/reporter.h"

#include <kiln/sdk/host.h>

#include <array>
#include <optional>

namespace kiln::api {

class ProfileImpl final : public IOptimizationProfile,
                          public apiv::VOptimizationProfile,
                          public std::enable_shared_from_this<ProfileImpl> {
public:
    explicit ProfileImpl(Reporter const& parent) : mErrors(parent) { mImpl = this; }

    /// Throws what is wrong.
    void check() const;
    /// Of a shape input's values, or else of an input's dimensions.
    std::optional<ShapeRange> rangeOf(std::string const& input, bool ofValues) const;
    std::vector<std::string> inputs() const;

    bool setDimensions(char const* input, OptProfileSelector select, Dims dims) noexcept override;
    Dims getDimensions(char const* input, OptProfileSelector select) const noexcept override;
    bool setShapeValues(char const* input, OptProfileSelector select, int32_t const* values,
                        int32_t count) noexcept override;
    int32_t getNbShapeValues(char const* input) const noexcept override;
    int32_t const* getShapeValues(char const* input, OptProfileSelector select) const noexcept override;
    bool setExtraMemoryTarget(float target) noexcept override;
    float getExtraMemoryTarget() const noexcept override { return mExtraMemory; }
    bool isValid() const noexcept override;
#ifdef KILN_TENSORRT_10
    bool setShapeValuesV2(char const* input, OptProfileSelector select, int64_t const* values,
                          int32_t count) noexcept override {
        return mErrors.succeeds([&] { storeValues(input, select, values, count); });
    }
    int64_t const* getShapeValuesV2(char const* input, OptProfileSelector select) const noexcept override {
        return mErrors.orNull([&] {
            Ints const* const values = find(input, true, select);
            return values != nullptr ? values->data() : nullptr;
        });
    }
#endif

private:
    using List = std::optional<Ints>;
    /// By an input's name and whether they are of its values; then by OptProfileSelector.
    using Ranges = std::map<std::pair<std::string, bool>, std::array<List, 3>>;

    void store(char const* input, bool ofValues, OptProfileSelector select, Ints numbers);
    template <typename Number>
    void storeValues(char const* input, OptProfileSelector select, Number const* values, int32_t count) {
        if (count < 0 || (count > 0 && values == nullptr)) {
            fail("the values are null, or their count is negative");
        }
        store(input, true, select, {values, values + count});
    }
    Ints const* find(char const* input, bool ofValues, OptProfileSelector select) const;

    Reporter mErrors;
    Ranges mRanges;
    /// What getShapeValues has given, by the list that it stands for.
    mutable std::map<Ints const*, std::vector<int32_t>> mNarrowed;
    float mExtraMemory = 1;
};

} // namespace kiln::api
