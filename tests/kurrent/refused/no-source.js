// refused: export default
// eslint-disable-next-line no-unused-vars
function fold() {}
