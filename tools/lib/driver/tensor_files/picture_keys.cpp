// A plugin that only declares the settings with which the tools prepare pictures. All programs share one kiln.toml, so
// those that read no pictures must accept these keys too.
#include <kiln/sdk/manifest.h>

KILN_DESCRIBED_PLUGIN("image", manifest) {
    manifest.option("image-crop", kiln::OptionKind::kInteger);
    manifest.option("image-mean", kiln::OptionKind::kNumbers);
    manifest.option("image-order", kiln::OptionKind::kText);
    manifest.option("image-resize", kiln::OptionKind::kInteger);
    manifest.option("image-scale", kiln::OptionKind::kNumbers);
    manifest.option("image-std", kiln::OptionKind::kNumbers);
}
