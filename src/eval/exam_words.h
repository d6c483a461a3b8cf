#pragma once

#include <array>
#include <string_view>

namespace endprompt::eval::words {

inline constexpr std::array<std::string_view, 5> kCodeCues{
    "The secret code of the {} is", "The gate of the {} opens with", "The {} has the serial number",
    "To call the {}, dial", "Invoice for the {}: number"};

inline constexpr std::array kPlaces{"harbour", "orchard", "library", "mill",   "station", "garden",
                                    "bakery",  "tower",   "school",  "bridge", "museum",  "farm",
                                    "castle",  "market",  "theatre", "hotel"};

inline constexpr std::array kCommon{
    "anchor",  "apple",  "autumn",  "basket", "battery", "blanket", "bottle", "bronze",
    "butter",  "cabin",  "camera",  "candle", "carpet",  "cattle",  "cherry", "circle",
    "cloud",   "copper", "cotton",  "desert", "dragon",  "eagle",   "engine", "feather",
    "finger",  "forest", "fortune", "glass",  "hammer",  "honey",   "island", "jacket",
    "kitchen", "ladder", "leather", "lemon",  "marble",  "meadow",  "mirror", "monkey",
    "needle",  "ocean",  "orange",  "paper",  "pencil",  "pepper",  "piano",  "planet",
    "pocket",  "rabbit", "ribbon",  "river",  "rocket",  "saddle",  "shadow", "silver",
    "spider",  "sugar",  "thunder", "tiger",  "tunnel",  "valley",  "wheel",  "window"};

// For made-up sentences.
inline constexpr std::array kPeople{"A painter",     "The miller",  "One traveller",
                                    "An old sailor", "The teacher", "A child"};
inline constexpr std::array kDeeds{"walked past",   "waited near",    "talked about",
                                   "looked toward", "came back from", "drew"};
inline constexpr std::array kTimes{"at dawn", "after the rain", "all afternoon", "in winter",
                                   "before supper"};

}  // namespace endprompt::eval::words
