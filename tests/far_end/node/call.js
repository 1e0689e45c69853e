// Arguments: a key, then a JSON list of {wsdl, port, operation, message}. Prints a JSON list of results and Faults.
const soap = require("soap");

async function call(key, { wsdl, port, operation, message }) {
  const client = await soap.createClientAsync(wsdl, { forceSoap12Headers: port.endsWith("12") });
  client.setSecurity(new soap.WSSecurity("partner", key));
  const [service] = Object.keys(client.describe());
  return new Promise((resolve) =>
    client[service][port][operation](message, (error, result) =>
      resolve(error ? { fault: error.root?.Envelope.Body.Fault ?? String(error) } : result),
    ),
  );
}

const [key, calls] = process.argv.slice(2);
Promise.all(JSON.parse(calls).map((each) => call(key, each))).then((results) => console.log(JSON.stringify(results)));
