#include "core/api/plugins/stock.h"

#include "core/api/common/creation.h"

#include <NvInferPlugin.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

namespace kiln::api {

using lowering::StockField;
using lowering::stockRecipes;

namespace {

/// The last that initLibNvInferPlugins was given. An earlier one may be gone, though its creators stay.
std::atomic<ILogger*> stockLogger = nullptr;

Reals numbersOf(PluginField const& field) {
    static std::map<PluginFieldType, Type> const kTypes = {{PluginFieldType::kFLOAT16, Type::kFloat16},
                                                           {PluginFieldType::kFLOAT32, Type::kFloat32},
                                                           {PluginFieldType::kFLOAT64, Type::kFloat64},
                                                           {PluginFieldType::kINT8, Type::kInt8},
                                                           {PluginFieldType::kINT32, Type::kInt32}};
    if (!kTypes.contains(field.type) || field.data == nullptr || field.length < 0) {
        fail("the field '", field.name, "' must hold at least one number");
    }
    Reals numbers;
    // Programs leave the length of one number at its default, 0.
    for (int32_t index = 0; index < std::max(field.length, 1); ++index) {
        numbers.push_back(loadElement<double>(field.data, kTypes.at(field.type), index));
    }
    return numbers;
}

class StockCreator final : public IPluginCreator {
public:
    explicit StockCreator(StockRecipe const& recipe) : mRecipe(recipe) {
        for (StockField const& field : recipe.fields) {
            mFields.emplace_back(field.name, nullptr,
                                 isFloat(field.type) ? PluginFieldType::kFLOAT32 : PluginFieldType::kINT32, 1);
        }
        mCollection = {static_cast<int32_t>(mFields.size()), mFields.data()};
    }

    char const* getPluginName() const noexcept override { return mRecipe.name; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    PluginFieldCollection const* getFieldNames() noexcept override { return &mCollection; }
    void setPluginNamespace(char const* space) noexcept override { mSpace = space != nullptr ? space : ""; }
    char const* getPluginNamespace() const noexcept override { return mSpace.c_str(); }

    IPluginV2* createPlugin(char const* /*name*/, PluginFieldCollection const* given) noexcept override {
        return Reporter(stockLogger).orNull([&] {
            std::vector<Reals> values(mRecipe.fields.size());
            std::ranges::transform(mRecipe.fields, values.begin(), &StockField::initial);
            for (int32_t index = 0; given != nullptr && index < given->nbFields; ++index) {
                std::string_view const name = required(given->fields[index].name, "a field's name");
                auto const known = std::ranges::find(mRecipe.fields, name, &StockField::name);
                if (known != mRecipe.fields.end()) {
                    values[known - mRecipe.fields.begin()] = numbersOf(given->fields[index]);
                } else {
                    Reporter(stockLogger).warn(text(mRecipe.name, " has no field '", name.data(), "'"));
                }
            }
            return make(std::move(values));
        });
    }

    IPluginV2* deserializePlugin(char const* /*name*/, void const* data, size_t size) noexcept override {
        return Reporter(stockLogger).orNull([&] {
            Reals numbers(data != nullptr ? size / sizeof(double) : 0);
            std::copy_n(static_cast<char const*>(data), numbers.size() * sizeof(double),
                        reinterpret_cast<char*>(numbers.data()));
            std::vector<Reals> values(mRecipe.fields.size());
            auto next = numbers.begin();
            for (Reals& field : values) {
                if (next == numbers.end() || !(*next >= 0 && *next < static_cast<double>(numbers.end() - next))) {
                    fail("the data is not that of Kiln's ", mRecipe.name);
                }
                field.assign(next + 1, next + 1 + static_cast<ptrdiff_t>(*next));
                next += 1 + std::ssize(field);
            }
            return make(std::move(values));
        });
    }

private:
    IPluginV2* make(std::vector<Reals> values) const {
        if (auto const missing = std::ranges::find_if(values, &Reals::empty); missing != values.end()) {
            fail(mRecipe.name, " needs the field '", mRecipe.fields[missing - values.begin()].name, "'");
        }
        return new StockPlugin(mRecipe, std::move(values), mSpace);
    }

    StockRecipe const& mRecipe;
    std::vector<PluginField> mFields;
    PluginFieldCollection mCollection;
    std::string mSpace;
};

} // namespace

StockPlugin const* StockPlugin::from(IPluginV2 const& plugin) {
    StockPlugin const sample(stockRecipes()[0], {}, "");
    return vtableOf(plugin) == vtableOf(sample) ? static_cast<StockPlugin const*>(&plugin) : nullptr;
}

void StockPlugin::refuse(char const* method) {
    Reporter(stockLogger).refuse("a stock plugin only works through addPluginV2", method);
}

Reals StockPlugin::serialized() const {
    Reals numbers;
    for (Reals const& field : mSettings.fields) {
        numbers.push_back(static_cast<double>(field.size()));
        numbers.insert(numbers.end(), field.begin(), field.end());
    }
    return numbers;
}

} // namespace kiln::api

bool initLibNvInferPlugins(void* logger, char const* pluginNamespace) {
    using namespace kiln::api;
    static std::mutex mutex;
    std::scoped_lock const lock(mutex);
    stockLogger = static_cast<ILogger*>(logger);
    char const* const space = pluginNamespace != nullptr ? pluginNamespace : "";
    return std::ranges::all_of(stockRecipes(), [&](StockRecipe const& recipe) {
        // Like the registry, the creators last until the program ends.
        return getPluginRegistry()->getPluginCreator(recipe.name, "1", space) != nullptr ||
               getPluginRegistry()->registerCreator(*new StockCreator(recipe), space);
    });
}
