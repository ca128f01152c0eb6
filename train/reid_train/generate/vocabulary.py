"""Comma-separated synonyms for each attribute value."""

# Repeating a word increases its weight. Broader terms are included, such as "blue" for navy.
COLOUR_WORDS = {
    "black": "black, black, black, black, black, dark",
    "white": "white, white, white, white, white, white, light, off-white",
    "grey": "grey, gray",
    "light grey": "light grey, light gray, grey, gray, pale grey, silver, light",
    "dark grey": "dark grey, dark gray, grey, gray, charcoal, dark",
    "red": "red, red, red, red, bright red, scarlet",
    "maroon": "maroon, burgundy, dark red, red, wine, crimson",
    "pink": "pink, pink, pink, pink, rose, magenta",
    "orange": "orange, orange, orange, coral, bright orange",
    "yellow": "yellow, yellow, yellow, yellow, gold, mustard",
    "green": "green, green, green, bright green, emerald",
    "light green": "light green, green, green, lime, mint, pale green",
    "dark green": "dark green, green, forest green, dark",
    "olive": "olive, khaki, green, army green, dark green",
    "teal": "teal, turquoise, green, blue, cyan, aqua",
    "blue": "blue, blue, blue, bright blue, royal blue",
    "light blue": "light blue, blue, blue, pale blue, sky blue",
    "navy": "navy, navy blue, dark blue, blue, dark",
    "denim": "blue, blue, blue, denim, faded blue",
    "purple": "purple, purple, purple, violet, plum",
    "lilac": "lilac, purple, purple, light purple, lavender",
    "brown": "brown, brown, brown, dark brown, chocolate",
    "beige": "beige, tan, khaki, cream, light brown, brown",
}
HAIR_COLOUR_WORDS = {
    "black": "black, dark",
    "brown": "brown, brown, dark",
    "blonde": "blonde, blonde, blond, fair",
    "red": "red, ginger, auburn",
    "grey": "grey, gray, white",
}
ITEM_WORDS = {
    "t-shirt": "t-shirt, t-shirt, tshirt, tee, t shirt, top, top, shirt",
    "polo": "polo, polo shirt, shirt, top",
    "shirt": "shirt, shirt, blouse, button-up shirt, top",
    "tank top": "tank top, vest, top, singlet",
    "sweater": "sweater, jumper, pullover, sweatshirt, top",
    "hoodie": "hoodie, hoody, hooded top, sweatshirt, top",
    "jacket": "jacket, jacket, jacket, blazer, coat, windbreaker, fleece, top",
    "cardigan": "cardigan, cardigan, cardigan, sweater, top",
    "coat": "coat, coat, long coat, overcoat, parka, raincoat, jacket",
    "puffer": "puffer jacket, padded jacket, down jacket, winter coat, anorak, jacket, coat",
    "dress": "dress",
    "robe": "robe, long robe, gown, kaftan, abaya",
    "safety vest": "hi-vis vest, hi vis, high-visibility jacket, safety vest, reflective vest",
    "trousers": "trousers, trousers, pants, pants, slacks, chinos, joggers, bottoms",
    "jeans": "jeans, jeans, jeans, trousers, pants",
    "leggings": "leggings, leggings, tights, trousers, pants",
    "shorts": "shorts, shorts, shorts, short pants",
    "skirt": "skirt",
    "trainers": "trainers, sneakers, shoes, running shoes",
    "shoes": "shoes",
    "sandals": "sandals, flip-flops, slippers",
    "boots": "boots",
    "cap": "cap, baseball cap, hat",
    "hat": "hat, hat, sun hat",
    "beanie": "beanie, hat, woolly hat",
    "helmet": "hard hat, helmet",
    "hood": "hood, hood up",
    "headscarf": "headscarf, head scarf, hijab",
    "scarf": "scarf",
    "backpack": "backpack, backpack, backpack, rucksack, school bag",
    "shoulder bag": "bag, bag, shoulder bag, satchel, messenger bag, purse",
    "handbag": "handbag, handbag, bag, shopping bag, tote, briefcase",
}
PATTERN_WORDS = {
    "plain": "plain",
    "print": "printed, graphic, logo",
    "striped": "striped, stripy",
    "checked": "checked, plaid, checkered, tartan",
    "patterned": "patterned, floral, spotted",
    "two-tone": "two-tone",
}
SLEEVE_WORDS = {
    "none": "sleeveless, sleeveless, short-sleeved",
    "short": "short-sleeved, short sleeve",
    "long": "long-sleeved, long sleeve",
}
HAIR_STYLE_WORDS = {
    "short": "short",
    "bob": "shoulder-length, medium-length, short, long",
    "long": "long",
    "ponytail": "long, tied-back",
    "bun": "tied-up, long",
}
PERSON_WORDS = {  # by (is_female, is_child)
    (False, False): "man, man, man, male, guy, young man, gentleman",
    (True, False): "woman, woman, woman, female, lady, young woman, girl",
    (False, True): "boy, boy, child, kid",
    (True, True): "girl, little girl, child, kid",
}
FILLER_PHRASES = (
    "walking, standing, seen near the entrance, heading north, in a hurry, on the street, "
    "last seen this morning, looking at a phone, walking away from the camera, "
    "left the shop at 3pm, near the car park, waiting for a bus, talking to a friend, "
    "reported missing yesterday, went towards gate 4, please check camera two"
)
PLURAL_ITEMS = ("trousers", "jeans", "leggings", "shorts", "trainers", "shoes", "sandals", "boots")
