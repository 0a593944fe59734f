// An engine's inputs and outputs: finding them, and the shapes that they take.
#pragma once

#include <kiln/abi/host.h>
#include <kiln/sdk/array.h>

#include <cmath>
#include <cstring>

namespace kiln {

/// As the end of a range, it means that there is none.
constexpr int64_t kNoLimit = INT64_MAX;

inline bool isWithin(Span<int64_t> numbers, Span<int64_t> min, Span<int64_t> max) {
    bool fits = numbers.size() == min.size();
    for (size_t index = 0; fits && index < numbers.size(); ++index) {
        fits = min[index] <= numbers[index] && numbers[index] <= max[index];
    }
    return fits;
}

/// "[any, 3]" for the end of a range without a limit.
inline std::string boundText(Span<int64_t> bound) {
    std::string joined;
    for (int64_t const number : bound) {
        joined += (joined.empty() ? "" : ", ") + (number == kNoLimit || number == INT64_MIN ? "any" : text(number));
    }
    return "[" + joined + "]";
}

/// "[1, 3] to [8, 3]", or "[1, 3]" for a range of one shape.
inline std::string rangeText(Span<int64_t> min, Span<int64_t> max) {
    return isWithin(max, min, min) ? boundText(min) : text(boundText(min), " to ", boundText(max));
}

/// How far a shape is from the one that an input was tuned for. A factor counts the same at any size.
inline double distanceFromOptimum(Span<int64_t> numbers, BindingInfo const& input) {
    auto const scale = [](int64_t number) { return std::log1p(std::abs(static_cast<double>(number))); };
    double distance = 0;
    for (size_t index = 0; index < numbers.size(); ++index) {
        distance += std::abs(scale(numbers[index]) - scale(input.opt[index]));
    }
    return distance;
}

/// The tensor that a shape input was tuned for.
inline Array optimumValues(BindingInfo const& input) {
    Array values = Array::zeros(input.type, {input.shape.begin(), input.shape.end()});
    for (int64_t index = 0; index < values.count(); ++index) {
        values.setInteger(index, input.opt[static_cast<size_t>(index)]);
    }
    return values;
}

inline size_t inputCountOf(VEngine const& engine) {
    size_t count = 0;
    while (count < engine.bindingCount() && engine.binding(count, 0)->isInput) {
        ++count;
    }
    return count;
}

/// An input or output, by its name or by its number in VEngine::binding, which needs no search. It borrows the name.
class BindingKey {
public:
    BindingKey(char const* name) : mName(name) {}
    BindingKey(std::string const& name) : mName(name.c_str()) {}
    BindingKey(size_t number) : mNumber(number) {}
    BindingKey(int number) : mNumber(static_cast<size_t>(number)) {}

    /// Its number. Fails with the names that there are.
    size_t findIn(VEngine const& engine, bool isInput) const {
        size_t const count = engine.bindingCount();
        if (mNumber < count && engine.binding(mNumber, 0)->isInput == isInput) {
            return mNumber;
        }
        for (size_t number = 0; mName != nullptr && number < count; ++number) {
            BindingInfo const& binding = *engine.binding(number, 0);
            if (binding.isInput == isInput && std::strcmp(binding.name, mName) == 0) {
                return number;
            }
        }
        std::vector<std::string> names;
        for (size_t number = 0; number < count; ++number) {
            if (engine.binding(number, 0)->isInput == isInput) {
                names.emplace_back(engine.binding(number, 0)->name);
            }
        }
        fail("the engine has no ", isInput ? "input " : "output ",
             mName != nullptr ? text("'", mName, "'") : text("with the number ", mNumber), ", only ", names);
    }

private:
    char const* mName = nullptr;
    size_t mNumber = SIZE_MAX;
};

} // namespace kiln
