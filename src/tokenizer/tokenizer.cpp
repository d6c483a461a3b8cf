#include "endprompt/tokenizer/tokenizer.h"
