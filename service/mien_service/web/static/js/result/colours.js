// The colour-blind-safe palette, the same as in the plots and the annotated video.

const PALETTE = [
  "#bfc2c7",
  "#e69f00",
  "#56b4e9",
  "#0072b2",
  "#d55e00",
  "#009e73",
  "#cc79a7",
  "#8c2d5e",
];

export const getLabelColour = (index) => PALETTE[index % PALETTE.length];
export const [GREY, AMBER, SKY, BLUE, VERMILION, GREEN, PINK] = PALETTE;

/** Returns black or white, whichever has more contrast with the `#rrggbb` colour. */
export function getContrastColour(colour) {
  const [red, green, blue] = colour.match(/\w\w/g).map((pair) => (parseInt(pair, 16) / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 ? "#000" : "#fff";
}
