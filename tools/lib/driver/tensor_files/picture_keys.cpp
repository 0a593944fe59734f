// A plugin that only declares the settings with which the tools prepare pictures. All programs share one kiln.toml, so
// those that read no pictures must accept these keys too.
#include <kiln/sdk/manifest.h>

KILN_DESCRIBED_PLUGIN("pictures", manifest) {
    using enum kiln::OptionKind;
    manifest.option("image-crop", kInteger);
    manifest.option("image-mean", kNumbers);
    manifest.option("image-order", kText);
    manifest.option("image-resize", kInteger);
    manifest.option("image-scale", kNumbers);
    manifest.option("image-std", kNumbers);
}
