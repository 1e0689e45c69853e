manifest: 1
connector: http
version: 1.0.0
title: Credentials for plain endpoints
description: A step with an endpoint names one of its connections. Each has a type of authentication of its own.
