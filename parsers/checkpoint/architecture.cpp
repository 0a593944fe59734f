// The families. Where a setting is absent, each takes what its class in transformers does.
#include "parsers/checkpoint/architecture.h"

#include "parsers/checkpoint/json.h"

#include <cmath>
#include <filesystem>
#include <numbers>

namespace kiln::parsers::checkpoint {
namespace {

constexpr char const* kFull = "full_attention";
constexpr char const* kSliding = "sliding_attention";
constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxHeadWidth = 1024;

/// They tell of training, of other programs or of the tokenizer.
std::vector<std::string> harmlessSettings() {
    return {"_attn_implementation_autoset",
            "_name_or_path",
            "attention_dropout",
            "bos_token_id",
            "cache_implementation",
            "dtype",
            "eos_token_id",
            "gradient_checkpointing",
            "initializer_range",
            "is_llama_config",
            "pad_token_id",
            "pretraining_tp",
            "torch_dtype",
            "transformers.js_config",
            "transformers_version",
            "unsloth_fixed",
            "unsloth_version",
            "use_cache"};
}

/// Llama 3 slows the slow frequencies by a factor, keeps the fast ones, and blends between them.
void stretchAsLlama3(JsonObject& rope, std::vector<float>& frequencies) {
    double const factor = rope.number("factor");
    double const low = rope.number("low_freq_factor");
    double const high = rope.number("high_freq_factor");
    double const context = rope.number("original_max_position_embeddings");
    for (float& frequency : frequencies) {
        double const turns = context * frequency / (2 * std::numbers::pi);
        double const kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
        frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
    }
}

std::vector<float> frequenciesOf(std::optional<JsonObject> rope, double base, int64_t headWidth) {
    base = rope ? rope->number("rope_theta", base) : base;
    std::vector<float> frequencies;
    for (int64_t feature = 0; feature < headWidth; feature += 2) {
        frequencies.push_back(
            1 / std::pow(static_cast<float>(base), static_cast<float>(feature) / static_cast<float>(headWidth)));
    }
    if (!rope) {
        return frequencies;
    }
    std::string const type = rope->word("rope_type", rope->word("type", "default"));
    if (type == "linear") {
        for (float& frequency : frequencies) {
            frequency /= static_cast<float>(rope->number("factor"));
        }
    } else if (type == "llama3") {
        stretchAsLlama3(*rope, frequencies);
    } else if (type != "default") {
        rope->refuse(rope->has("rope_type") ? "rope_type" : "type", "default, linear or llama3");
    }
    rope->refuseUnread();
    return frequencies;
}

std::optional<JsonObject> objectIfAny(JsonObject& outer, char const* key) {
    return outer.has(key) ? std::optional(outer.object(key)) : std::nullopt;
}

/// Transformers 5 writes "rope_parameters", and earlier releases "rope_theta" and "rope_scaling".
std::vector<float> plainFrequencies(JsonObject& config, int64_t headWidth) {
    return frequenciesOf(objectIfAny(config, config.has("rope_scaling") ? "rope_scaling" : "rope_parameters"),
                         config.number("rope_theta", 1e4), headWidth);
}

int64_t windowOf(JsonObject& config) {
    return config.count("sliding_window", config.mentions("sliding_window") ? 0 : 4096);
}

/// By "layer_types", or without that by `slides`.
template <typename Slides>
void setLayers(JsonObject& config, Architecture& model, Layer const& full, Layer const& sliding, Slides slides) {
    bool const isListed = config.has("layer_types");
    std::vector<std::string> const types = isListed ? config.words("layer_types") : std::vector<std::string>();
    for (size_t index = 0; index < model.layers.size(); ++index) {
        if (isListed && (types.size() != model.layers.size() || (types[index] != kFull && types[index] != kSliding))) {
            config.refuse("layer_types", text(kFull, " or ", kSliding, " for each layer"));
        }
        model.layers[index] =
            (isListed ? types[index] == kSliding : slides(static_cast<int64_t>(index))) ? sliding : full;
    }
}

void describeLlama(JsonObject& config, Architecture& model) {
    model.hasQkvBias = model.hasOutputBias = config.flag("attention_bias");
    model.hasMlpBias = config.flag("mlp_bias");
    std::ranges::fill(model.layers, Layer{0, plainFrequencies(config, model.headWidth)});
}

void describeMistral(JsonObject& config, Architecture& model) {
    std::ranges::fill(model.layers, Layer{windowOf(config), plainFrequencies(config, model.headWidth)});
}

void setQwenLayers(JsonObject& config, Architecture& model) {
    Layer const full{0, plainFrequencies(config, model.headWidth)};
    int64_t const window = windowOf(config);
    int64_t const firstSliding = config.count("max_window_layers", 28, 0);
    setLayers(config, model, full, {config.flag("use_sliding_window") ? window : 0, full.frequencies},
              [&](int64_t layer) { return layer >= firstSliding; });
}

void describeQwen2(JsonObject& config, Architecture& model) {
    model.hasQkvBias = true;
    setQwenLayers(config, model);
}

void describeQwen3(JsonObject& config, Architecture& model) {
    model.hasQkvBias = model.hasOutputBias = config.flag("attention_bias");
    model.normalizesHeads = true;
    setQwenLayers(config, model);
}

void describeGemma3(JsonObject& config, Architecture& model) {
    model.hasQkvBias = model.hasOutputBias = config.flag("attention_bias");
    model.normalizesHeads = model.normalizesResults = true;
    model.gainOffset = 1;
    model.embeddingScale = std::sqrt(static_cast<double>(model.width));
    model.attentionScale = 1 / std::sqrt(config.number("query_pre_attn_scalar", 256));
    std::optional<JsonObject> ropes = objectIfAny(config, "rope_parameters");
    Layer const full{0, frequenciesOf(ropes ? objectIfAny(*ropes, kFull) : objectIfAny(config, "rope_scaling"),
                                      config.number("rope_theta", 1e6), model.headWidth)};
    Layer const sliding{windowOf(config), frequenciesOf(ropes ? objectIfAny(*ropes, kSliding) : std::nullopt,
                                                        config.number("rope_local_base_freq", 1e4), model.headWidth)};
    if (ropes) {
        ropes->refuseUnread();
    }
    int64_t const period = config.count("sliding_window_pattern", config.count("_sliding_window_pattern", 6));
    setLayers(config, model, full, sliding, [&](int64_t layer) { return (layer + 1) % period != 0; });
}

struct Family {
    char const* modelType;
    char const* className;
    void (*describe)(JsonObject& config, Architecture& model);
    int64_t context;
    /// 0 for the width over the heads.
    int64_t headWidth = 0;
    bool tiesEmbeddings = false;
    char const* activationKey = "hidden_act";
    char const* activation = "silu";
};

constexpr Family kFamilies[] = {
    {"llama", "LlamaForCausalLM", describeLlama, 2048},
    {"mistral", "MistralForCausalLM", describeMistral, 131072},
    {"qwen2", "Qwen2ForCausalLM", describeQwen2, 32768},
    {"qwen3", "Qwen3ForCausalLM", describeQwen3, 32768, 128},
    {"gemma3_text", "Gemma3ForCausalLM", describeGemma3, 131072, 256, true, "hidden_activation", "gelu_pytorch_tanh"},
};

Family const& familyOf(JsonObject& config) {
    auto const* const family = std::ranges::find(kFamilies, config.word("model_type"), &Family::modelType);
    if (family == std::end(kFamilies)) {
        std::vector<std::string> types;
        std::ranges::transform(kFamilies, std::back_inserter(types), &Family::modelType);
        config.refuse("model_type", text("one of ", types));
    }
    if (config.has("architectures") && config.words("architectures") != std::vector<std::string>{family->className}) {
        config.refuse("architectures", text("[\"", family->className, "\"]"));
    }
    return *family;
}

void readSizes(JsonObject& config, Family const& family, Architecture& model) {
    model.vocabulary = config.count("vocab_size");
    model.width = config.count("hidden_size");
    model.innerWidth = config.count("intermediate_size");
    model.heads = config.count("num_attention_heads");
    model.keyHeads = config.count("num_key_value_heads", model.heads);
    model.headWidth = config.count("head_dim", family.headWidth != 0 ? family.headWidth : model.width / model.heads);
    model.context = config.count("max_position_embeddings", family.context);
    if (model.heads % model.keyHeads != 0) {
        config.refuse("num_key_value_heads", "a divisor of num_attention_heads");
    }
    if (model.headWidth % 2 != 0 || model.headWidth == 0 || model.headWidth > kMaxHeadWidth) {
        config.refuse("head_dim", text("even, from 2 to ", kMaxHeadWidth));
    }
    if (config.count("num_hidden_layers") > kMaxLayers) {
        config.refuse("num_hidden_layers", text("at most ", kMaxLayers));
    }
    model.layers.resize(config.count("num_hidden_layers"));
}

} // namespace

Architecture readArchitecture(std::string const& folder) {
    std::string const path = folder + "/config.json";
    if (!std::filesystem::exists(path)) {
        fail("'", folder, "' is a folder with no config.json; give a model's file, or a Hugging Face folder");
    }
    JsonObject config = JsonObject::read(path);
    Family const& family = familyOf(config);
    Architecture model{};
    readSizes(config, family, model);
    model.epsilon = config.number("rms_norm_eps", 1e-6);
    model.attentionScale = 1 / std::sqrt(static_cast<double>(model.headWidth));
    model.tiesEmbeddings = config.flag("tie_word_embeddings", family.tiesEmbeddings);
    std::string const activation = config.word(family.activationKey, family.activation);
    model.gatesWithGeluTanh = activation == "gelu_pytorch_tanh";
    if (!model.gatesWithGeluTanh && activation != "silu") {
        config.refuse(family.activationKey, "silu or gelu_pytorch_tanh");
    }
    for (char const* key : {"rope_interleaved", "use_bidirectional_attention", "use_mrope"}) {
        if (config.flag(key)) {
            config.refuse(key, "false");
        }
    }
    family.describe(config, model);
    config.refuseUnread(harmlessSettings());
    return model;
}

} // namespace kiln::parsers::checkpoint
