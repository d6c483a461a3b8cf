#pragma once

#include "data/byte_stream.h"

namespace endprompt {

std::unique_ptr<ByteStream> decompress(std::unique_ptr<ByteStream> file, Compression compression);

}  // namespace endprompt
