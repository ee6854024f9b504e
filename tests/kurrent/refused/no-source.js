// refused: export default
function fold() {}
