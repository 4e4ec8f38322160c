// A family turns a config into an architecture. It knows nothing of devices, tiles or leases.
#pragma once

#include "infer-client/model/decoder.h"

namespace shardd::infer {

Architecture DescribeLlama(Config& config, Inventory& inventory);
Architecture DescribeMistral(Config& config, Inventory& inventory);
Architecture DescribeQwen2(Config& config, Inventory& inventory);
Architecture DescribeQwen3(Config& config, Inventory& inventory);

}  // namespace shardd::infer
