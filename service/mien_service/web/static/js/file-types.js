// Guesses from file names, to route dropped files. The server decides a format by its content.

const THERMAL_ONLY_PATTERN = /\.(seq|csq|fff|npz|mat|h5|hdf5?)$/i;
const THERMAL_HINT_PATTERN = /therm|flir|lepton|(^|[^a-z])ir([^a-z]|$)|\.(npy|tiff?|zip)$/i;
/** The same as in mien/io/video/suffixes.py. */
export const MEDIA_SUFFIXES = new Set(
  `264 265 3g2 3gp apng asf avi dv f4v flv gif h264 h265 hevc ivf m2ts m2v m4v mjpeg mjpg mkv mov
  mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m
  avif bmp heic heif hif jfif jpeg jpg mpo pgm png ppm tif tiff webp`.split(/\s+/),
);

export const isThermalOnlyFormat = (name) => THERMAL_ONLY_PATTERN.test(name);
export const mayBeThermal = (name) => isThermalOnlyFormat(name) || THERMAL_HINT_PATTERN.test(name);
export const isManifest = (name) => /\.(csv|tsv|xlsx)$/i.test(name);
export const isUrl = (text) => /^\s*(https?|s3):\/\//i.test(text);
export const isZip = (name) => /\.zip$/i.test(name);
export const isMediaFile = (name) => MEDIA_SUFFIXES.has(name.split(".").at(-1).toLowerCase());
export const isSystemFile = (path) =>
  /(^|\/)(\.|~\$|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/i.test(path);
