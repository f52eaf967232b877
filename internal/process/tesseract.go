package process

// Tesseract reads the text of a screen. Nothing else needs it, so it is optional.
var Tesseract = Program{Name: "tesseract", Package: "tesseract-ocr"}
