#pragma once

#include <string>

#include "proto/node.pb.h"

namespace shardd {

// The models of a status as JSON, with their shards arranged for drawing. BYTES stands for "bytes",
// "ram_bytes", "disk_bytes" and "warm_bytes".
//
//   {"models": [{"name", BYTES, "pins": [{"owner", "tier", "expires"}],
//                "shards": [{"name": "lm_head", BYTES}],
//                "stacks": [{"name": "model.layers", "layers": [{"name": "model.layers.7", BYTES,
//                    "experts": [{"name": "model.layers.7.mlp.experts", "first": 0,
//                                 "tiers": "rdp-"}]}]}]}]}
//
// A model can have 100,000 experts, so each takes one letter: "r" if it is wholly in RAM, else "d"
// if wholly on disk, else "p" if any part is cached, else "-". A layer's BYTES leave them out.
std::string FormatModelMaps(const v1::StatusReply& status);

}  // namespace shardd
